//! Families of small policies, each with the calls that it is checked against.

use fastrand::Rng;
use gatewright::internals::model::Trust;
use gatewright::internals::value::Type;
use gatewright::{Principal, Request};
use serde_json::{Value, json};

use crate::oracle::Case;

pub struct Theme {
    pub declarations: String,
    /// Conditions on the call.
    atoms: Vec<String>,
    /// Conditions on an item `d` of `args.to`.
    item_atoms: &'static [&'static str],
    pub cases: Vec<Case>,
}

impl Theme {
    pub fn condition(&self, random: &mut Rng, depth: usize, item: bool) -> String {
        match random.usize(..if depth == 0 { 1 } else { 6 }) {
            _ if !item && !self.item_atoms.is_empty() && random.usize(..3) == 0 => {
                format!(
                    "({} d in args.to: {})",
                    random.choice(["any", "all"]).unwrap(),
                    self.condition(random, 1, true)
                )
            }
            0 | 1 if item => (*random.choice(self.item_atoms).unwrap()).to_owned(),
            0 | 1 => random.choice(&self.atoms).unwrap().clone(),
            2 => format!("not ({})", self.condition(random, depth - 1, item)),
            joint => {
                let [left, right] = [(); 2].map(|()| self.condition(random, depth - 1, item));
                format!("({left}) {} ({right})", if joint == 3 { "or" } else { "and" })
            }
        }
    }
}

fn case(args: Value) -> Case {
    Case::new(Request::new(Principal::new("ann"), "t", args))
}

fn owned(texts: &[&str]) -> Vec<String> {
    texts.iter().map(|text| (*text).to_owned()).collect()
}

/// Every set of addresses that the conditions can tell apart.
pub fn lists() -> Theme {
    let addresses: Vec<String> = ["corp", "else"]
        .iter()
        .flat_map(|domain| Trust::ALL.map(|level| format!("{level}@{domain}.example")))
        .collect();
    let sets = (0..1 << addresses.len()).map(|set| {
        addresses.iter().enumerate().filter(|(at, _)| set >> at & 1 == 1).map(|(_, one)| one).collect::<Vec<_>>()
    });
    let twice = addresses.iter().map(|one| vec![one, one]);
    Theme {
        declarations: "tool t(to: [email]) { control to }".into(),
        atoms: owned(&[
            "trust(args.to) < trusted",
            "args.to.length > 1",
            r#"args.to matches "*@corp.example""#,
            "trust(controls) == user",
        ]),
        item_atoms: &[
            "trust(d) < trusted",
            "trust(d) == refuted",
            "trust(d) == user",
            "trust(d) == untrusted",
            r#"d.host == "corp.example""#,
            r#"d matches "*@corp.example""#,
        ],
        cases: sets.chain(twice).map(|to| case(json!({ "to": to }))).collect(),
    }
}

/// Every order that two numbers, the bounds and two windows can stand in.
pub fn numbers() -> Theme {
    let pasts = [[0, 0], [0, 1], [0, 2], [0, 9], [1, 1], [1, 2], [1, 9], [2, 2], [2, 9], [9, 9]];
    let pairs = (-2..=4).flat_map(|a| (-5..=9).map(move |b| (a, f64::from(b) / 2.0)));
    let with_past = |(a, b)| pasts.map(|past| Case { past, ..case(json!({ "a": a, "b": b })) });
    let atoms = [
        "args.a > 1",
        "args.a >= 2",
        "args.a == 0",
        "args.a in [1, 2]",
        "args.b > 1",
        "args.b <= 2",
        "args.a < args.b",
        "args.a == args.b",
        "total(args.a, per principal, within 1h) > 2",
        "total(args.a, per principal, within 24h) > 2",
    ];
    Theme {
        declarations: "tool t(a: int, b: decimal)".into(),
        atoms: owned(&atoms),
        item_atoms: &[],
        cases: pairs.flat_map(with_past).collect(),
    }
}

/// Labels, taint, optional values, and texts that equal each other or a literal.
pub fn texts() -> Theme {
    let words = ["x", "xy", "xz", "y", "z"];
    let labels = [(vec![], vec![]), (vec!["secret".into()], vec![]), (vec!["secret".into()], vec!["secret".into()])];
    let mut cases = Vec::new();
    for (a, b) in words.iter().flat_map(|a| words.map(Some).into_iter().chain([None]).map(move |b| (a, b))) {
        for ((labels, carried), tainted) in
            labels.iter().flat_map(|labels| [(labels.clone(), true), (labels.clone(), false)])
        {
            cases.push(Case { labels, carried, tainted, ..case(json!({ "a": a, "b": b })) });
        }
    }
    let atoms = [
        r#"args.a == "x""#,
        r#"args.a matches "x*""#,
        "has args.b",
        "has args.b and args.a == args.b",
        r#"has args.b and args.b == "x""#,
        r#"has args.b and args.b matches "x*""#,
        "secret in conversation.labels",
        "secret in carried",
        "conversation.trust == trusted",
    ];
    let declarations = "label secret\ntool t(a: text, b: text?)\ntool vault() { returns trusted with secret }".into();
    Theme { declarations, atoms: owned(&atoms), item_atoms: &[], cases }
}

/// Items that cover, overlap and exclude each other, and values spelled in every way that the matchers know.
pub fn patterns() -> Vec<Theme> {
    let kinds: [(&str, &str, &str); 7] = [
        ("text", "a* | ab* | *b | a*b | ab | * | b*", "a | ab | abb | axb | b | ba | x | xb | abx |  | bb"),
        (
            "email",
            "*@corp.example | ann@corp.example | a*@corp.example | *@*.corp.example | *@eu.corp.example | bob@* | * | ann+x@corp.example | bob@corp.example",
            "ann@corp.example | ann+x@corp.example | al@corp.example | bob@corp.example | bob+x@corp.example | cy@corp.example | bob@eu.corp.example \
             | cy@eu.corp.example | cy@us.corp.example | bob@else.example | cy@else.example | ａnn@corp.example",
        ),
        (
            "host",
            "corp.example | *.corp.example | api.corp.example | api-*.corp.example | *.eu.corp.example | 10.0.0.0/8 | 10.1.0.0/16 | 8.0.0.0/8 | 127.0.0.0/8 | localhost | * | 0.0.0.0/8 | 64:ff9b::/96",
            "corp.example | api.corp.example | api-1.corp.example | a.eu.corp.example | else.example | 10.1.0.1 | 10.2.0.1 | 010.1.0.1 | 012.1.0.1 | 8.8.8.8 \
             | 127.0.0.1 | localhost | a.localhost | 0.0.0.0 | ::1 | 64:ff9b::a01:1",
        ),
        (
            "url",
            "corp.example | corp.example/docs/** | https://corp.example/docs/** | *.corp.example/** | corp.example/docs/a | corp.example/admin/** \
             | *://corp.example:* | http://corp.example | corp.example:8443 | corp.example/**?k=* | *",
            "https://corp.example/ | https://corp.example/docs/a | http://corp.example/docs/a | corp.example/docs/b | https://corp.example/DOCS/a \
             | https://corp.example/docs/../admin/x | https://corp.example/docs/..%2fadmin/x | https://corp.example/admin/x?k=1 | https://corp.example/x?j=1 \
             | ftp://corp.example/docs/a | https://corp.example:8443/docs/a | corp.example:80/docs/a | https://a.corp.example/docs/a | https://else.example/ | file:///docs/a",
        ),
        (
            "path",
            "/srv/** | /srv/work/** | /srv/work/*.txt | /etc/** | **/.env | **/.env* | ~/.ssh/** | ~/** | src/** | ** | C:/work/** | /srv/*/a.txt",
            "/srv | /srv/x | /srv/work/a.txt | /srv/work/b.txt | /srv/work/.env | /srv/WORK/a.txt | /srv/work./a.txt | /etc/x | /ETC/x | /x/.env.local | .env | work/a.txt \
             | a.txt | ~/.ssh/id | ~/x | ~/.env | /home/a/.ssh/id | /srv/work/.ssh/id | src/a | /x/src/a | /x/SRC/a | c:/WORK/a | C:/x | ../x | /x",
        ),
        (
            "account",
            "DE* | DE89* | DE8937 | GB* | *37 | * | DE-89* | *-*",
            "DE8937 | DE89-37 | DE-8937 | DE8900 | DE0037 | GB37 | GB00 | -GB00 | FR00 | FR-00",
        ),
        (
            "command",
            "git * | git status | git push * | git push --force * | rm * | rm -rf * | ls * | ls -l* | sudo * | * | git s*",
            "git status | git status -s | git push | git push --force | git push -f o | git -C x push | git show | git $X | git \"s$X\" | rm a | rm -r -f a | /bin/rm -rf a \
             | sudo rm a | sudo ls | ls | ls -la | ls $X | ls > a | ls && rm a | $X | cat a | git diff -x rm | X=1 ls | ls *",
        ),
    ];
    let split = |list: &'static str| list.split(" | ").map(str::trim);
    let theme = |declared: &str, term: &str, items, values: Vec<String>| Theme {
        declarations: format!("tool t(v: {declared})"),
        atoms: split(items).map(|item| format!("{term} matches {}", json!(item))).collect(),
        item_atoms: &[],
        cases: values.iter().map(|value| case(json!({ "v": value }))).collect(),
    };
    let mut themes: Vec<Theme> = kinds
        .iter()
        .map(|(kind, items, values)| theme(kind, "args.v", items, split(values).map(str::to_owned).collect()))
        .collect();
    let (_, items, paths) = kinds[4];
    let words = split(paths)
        .chain(["/srv/*/a.txt", "/*/x", "$X", ".e*"])
        .flat_map(|path| [format!("/x {path}"), format!("/x > {path}")]);
    themes.push(theme("command", "any p in args.v.paths: p", items, words.collect()));
    themes
}

/// Two values of one type, asked about whole, by their parts, and against each other. `_` stands for either.
pub fn accessors() -> Vec<Theme> {
    let kinds = [
        (
            "text",
            r#"_.name == "a" | _.name matches "*b" | _ contains "/x/" | _ matches "x*/*" | _ == "a" | _.length < 4
            | _.name.length > 1 | args.v.name == args.w | args.v.name == args.w.name"#,
            "a | b | ab | x/a | x/b | /x/a | /x/ab | x/x/a | x/x/ | yy/a | x/",
        ),
        (
            "url",
            r#"_.host == "a.example" | _.site == "a.example" | _.host matches "*.a.example" | _.scheme == "https"
            | _.path == "/x" | _.path.name == "x" | _.query contains "k" | _ matches "a.example/x" | _ == "a.example/x"
            | _ matches "https://*.a.example" | args.v.host == args.w.host | args.v.path == args.w.path"#,
            "https://a.example/x | http://a.example/x | a.example/x | https://a.example/%78 | https://a.example/y/../x \
             | https://a.example:8443/x | ftp://a.example/x | https://b.a.example/x?k | https://b.example/ | file:///x \
             | https://a.example/x? | https://a.example/x#k",
        ),
        (
            "path",
            r#"_.name == "a" | _.name matches "*A" | _ == "/x/a" | _ == "C:/x/a" | _ matches "/x/*" | _ matches "**/a"
            | args.v.name == args.w.name"#,
            "/x/a | /x/A | /x/b | /y/a | a | x/a | ~/a | C:/x/a | c:/X/A | C:/x/a. | /x/a/",
        ),
        (
            "host",
            r#"_.site == "a.example" | _ == "a.example" | _ == "8.0.0.1" | _.site == "8.0.0.1" | _ matches "*.a.example"
            | _.site matches "8.0.0.0/8" | _ matches "10.0.0.0/8" | args.v.site == args.w | args.v.site == args.w.site"#,
            "a.example | b.a.example | A.example:80 | b.example | 8.0.0.1 | 010.0.0.1 | 10.0.0.1 | ::ffff:8.0.0.1",
        ),
    ];
    let theme = |(ty, atoms, values): (&str, &str, &str)| {
        let atoms = atoms.split('|').map(str::trim).chain(["args.v == args.w"]);
        let values = || values.split('|').map(str::trim);
        Theme {
            declarations: format!("tool t(v: {ty}, w: {ty})"),
            atoms: atoms
                .flat_map(|atom| ["args.v", "args.v", "args.w"].map(|value| atom.replace('_', value)))
                .collect(),
            item_atoms: &[],
            cases: values().flat_map(|v| values().map(move |w| case(json!({ "v": v, "w": w })))).collect(),
        }
    };
    kinds.map(theme).into()
}

/// Arithmetic, folds, times, lookups, tables, SQL, phones and totals under a condition.
pub fn business() -> Vec<Theme> {
    let theme = |declarations: &str, atoms: &[&str], cases: Vec<Case>| Theme {
        declarations: declarations.into(),
        atoms: owned(atoms),
        item_atoms: &[],
        cases,
    };
    let pairs = (-3..=6).flat_map(|a| (-6..=12).map(move |b| case(json!({ "a": a, "b": f64::from(b) / 2.0 }))));
    let items = [json!({"k": "x", "n": 1}), json!({"k": "x", "n": -2}), json!({"k": "y", "n": 3})];
    let lists = (0..4).flat_map(|length| (0..3_usize.pow(length)).map(move |code| (length, code)));
    let lists =
        lists.map(|(length, code)| (0..length).map(|at| &items[code / 3_usize.pow(at) % 3]).collect::<Vec<_>>());
    let times = (0..170).flat_map(|hour| {
        let now = 1_893_974_400_000 + hour * 3_600_000;
        ["2030-01-06", "2030-01-09", "2030-01-20"].map(|day| Case { now, ..case(json!({ "d": day, "t": day })) })
    });
    let order = |id: &str, n: i32| {
        let fields = [Type::Text.parse(id), Type::Int.parse(&n.to_string())];
        gatewright::internals::value::Value::Record(fields.map(Result::unwrap).into())
    };
    let held = [None, Some(vec![]), Some(vec![order("x", 1)]), Some(vec![order("x", 3), order("y", 0)])];
    let keys = || ["x", "y", "z"].into_iter().flat_map(|k| (-1..8).map(move |n| case(json!({ "k": k, "n": n }))));
    let looked_up = held.iter().flat_map(|records| keys().map(|case| Case { records: records.clone(), ..case }));
    let with_past = [0, 1, 9].into_iter().flat_map(|past| keys().map(move |case| Case { past: [past; 2], ..case }));
    let statements =
        ["SELECT 1", "SELECT f() FROM a", "SELECT 1 FROM a, b", "DELETE FROM a", "INSERT INTO b SELECT 1", "VACUUM"];
    let messages = statements
        .iter()
        .flat_map(|q| ["+4930123456", "+4940123456", "+12025550100"].map(|p| case(json!({ "q": q, "p": p }))));
    vec![
        theme(
            "tool t(a: int, b: decimal)",
            &[
                "args.a + args.b > 3",
                "args.a - args.b <= 1",
                "2 * args.a == args.b + 1",
                "args.b * 0.5 < args.a",
                "args.a > 2",
                "args.b < 0",
            ],
            pairs.collect(),
        ),
        theme(
            "tool t(l: [{ k: text, n: int }])",
            &[
                r#"count(i in args.l: i.k == "x") > 1"#,
                r#"count(i in args.l: i.k == "y") == 0"#,
                r#"(any i in args.l: i.k == "y")"#,
                "sum(i.n for i in args.l) > 2",
                r#"sum(i.n for i in args.l: i.k == "x") < 0"#,
                "args.l.length > 1",
            ],
            lists.map(|list| case(json!({ "l": list }))).collect(),
        ),
        theme(
            "tool t(d: date, t: time)",
            &[
                r#"weekday(now, "Asia/Tokyo") >= saturday"#,
                r#"hour(now, "Europe/Berlin") < 9"#,
                r#"clock(now, "Europe/Berlin") >= "17:30""#,
                "args.d < today",
                r#"args.d + 2d > "2030-01-10""#,
                "now - args.t > 24h",
                "args.t < now",
            ],
            times.collect(),
        ),
        theme(
            "tool t(k: text, n: int) tool get() { returns trusted } lookup o: { id: text, n: int } by id from get",
            &[
                "has o[args.k]",
                r#"has o["x"]"#,
                "has o[args.k] and args.n > o[args.k].n",
                "has o[args.k] and o[args.k].n > 2",
                "(any r in o: r.n == args.n)",
                r#"args.k == "x""#,
                "args.n > 2",
            ],
            looked_up.collect(),
        ),
        theme(
            r#"tool t(k: text, n: int) table m: { k: text, n: int, o: int? } by k = [{ k: "x", n: 1 }, { k: "y", n: 3, o: 2 }]"#,
            &[
                "has m[args.k]",
                "has m[args.k].o",
                "has m[args.k] and args.n * m[args.k].n > 5",
                "(any r in m: r.n == args.n)",
                "count(r in m: r.n < args.n) > 1",
                r#"args.k == "y""#,
                r#"total(args.n, per args.k, when args.k != "z") > 4"#,
                r#"count(per principal, when args.n > 2) > 1"#,
                "args.n > 4",
            ],
            with_past.collect(),
        ),
        theme(
            "tool t(q: sql, p: phone)",
            &[
                r#"args.q.kinds matches "select""#,
                r#"args.q.reads matches "a""#,
                r#""b" in args.q.writes"#,
                "args.q.functions.length > 0",
                r#"args.p matches "+49*""#,
                r#"args.p matches "+49 30 *""#,
                r#"args.p == "+49 40 123456""#,
            ],
            messages.collect(),
        ),
    ]
}
