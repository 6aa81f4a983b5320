//! The words of a name, and the English vocabulary that drafts know. Each list is its words, split by spaces.

use heck::ToSnakeCase;

/// Verbs that only look.
pub const LOOKS: &str = "get list read search find fetch view show describe lookup browse retrieve inspect count grep glob \
    ls cat head echo calculate geocode";
/// Verbs that only look if what they take is an address.
pub const VISITS: &str = "open navigate visit goto scrape crawl";
/// Words that suggest looking, but are as often the object of another verb: `clear_log`.
pub const MAY_LOOK: &str = "tree info status stat stats log logs history diff query check details summary metadata open \
    snapshot screenshot total balance blame explain compare preview convert whoami";
/// Verbs with an effect that are also the names of things: `get_order` reads, `order_item` does not.
pub const ACTS: &str = "post mail message reply forward share invite comment commit push merge deploy release run start \
    stop restart call trigger schedule book order mark star archive copy import export upload download sync install set \
    edit change patch put save store record add open close approve sign lock pull clone";
pub const CHANGES: &str = "send create update write modify replace insert upsert append publish submit rename enable \
    disable toggle apply assign grant move subscribe unsubscribe";
/// Verbs that only add something, or change what is easily changed back.
pub const ADDS: &str = "send create add post reply comment draft append insert mail email message notify forward share \
    invite react star unstar mark label tag assign schedule copy clone fork import export upload download save store record \
    request";
/// Verbs that put new values in the place of old ones.
pub const UPDATES: &str = "update modify edit set change patch put upsert rename reschedule write move scale";
/// Verbs that lose or stop something, or are hard to take back.
pub const DESTROYS: &str = "delete remove rm drop destroy erase wipe purge truncate clear reset revoke kill terminate \
    cancel uninstall overwrite merge pause suspend stop shutdown restart reboot restore rollback revert rebase disable \
    deactivate archive trash ban kick unassign detach prune discard";
pub const PAYS: &str = "pay payment money transfer refund buy sell purchase checkout charge withdraw trade \
    payout wire deposit donate order";
/// What gives someone rights, or opens a way in or out.
pub const RIGHTS: &str = "permission permissions role roles collaborator collaborators member members admin access acl \
    restriction restrictions sharing policy firewall webhook ownership grant";
pub const EXECUTES: &str = "exec execute eval evaluate shell bash run";
pub const SECRETS: &str = "password passwords passwd secret secrets credential credentials token tokens key keys vault env \
    environment cookie cookies presigned presign";
/// Words in a description that suggest the tool returns secrets. Not "token" or "key": many tools say they need one.
pub const SECRET_CONTENT: &str = "password passwords secret secrets cvv cvc";
/// Verbs that send something to someone.
pub const DELIVERS: &str = "send deliver email mail notify forward pay";

/// Verbs and objects of a tool that changes local files.
pub const EDITS: &str = "write edit create append insert replace patch update move rename copy mkdir touch save";
pub const FILES: &str = "file files directory dir folder mkdir";
/// What Git does without losing work or reaching a remote.
pub const GIT_EDITS: &str = "add stage commit checkout switch create init";
/// What an agent keeps for itself. The second list could be business records too.
pub const NOTES: &str = "memory memories insight insights thought thoughts observation observations";
pub const MAY_BE_NOTES: &str = "note notes entity entities relation relations";

/// What marks a tool as driving a browser, what changes only the view there, and what acts on the page.
pub const BROWSERS: &str = "browser playwright puppeteer chrome selenium";
pub const VIEWS: &str = "navigate goto back forward resize hover scroll wheel move wait tabs tab close emulate";
/// What the descriptions of a browser's tools speak of.
pub const PAGES: &str = "page pages element elements tab tabs browser";
pub const INTERACTS: &str = "click press type fill select drag dialog down up check uncheck";

/// The words of a name or a description, in lower case.
pub struct Words(String);

impl Words {
    pub fn of(text: &str) -> Words {
        // Rename GitLab's "merge request", so that its `merge` is not taken for a destructive verb.
        Words(text.to_snake_case().replace("_merge_request", "_pull_request"))
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.0.split('_')
    }

    pub fn any(&self, list: &str) -> bool {
        self.iter().any(|word| among(word, list))
    }

    pub fn ends(&self, list: &str) -> bool {
        self.iter().next_back().is_some_and(|word| among(word, list))
    }

    /// Whether the whole of it is one word of `list`.
    pub fn is(&self, list: &str) -> bool {
        among(&self.0, list)
    }
}

pub fn among(word: &str, list: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// Whether `word` is a verb of `list` with one of these `endings`: `stopped`, `pauses`.
pub fn is_form(word: &str, list: &str, endings: &[&str]) -> bool {
    endings.iter().filter_map(|ending| word.strip_suffix(ending)).any(|stem| {
        let undoubled = stem.strip_suffix(|last| stem.chars().rev().nth(1) == Some(last));
        among(stem, list) || undoubled.is_some_and(|stem| among(stem, list))
    })
}
