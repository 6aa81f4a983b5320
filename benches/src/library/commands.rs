//! Each command that reads files or the record, as a whole process, at the usual size and ten times that.

use std::fs::write;
use std::path::Path;
use std::time::Instant;

use anyhow::Result;
use serde_json::{Value, json};

use super::analysis;
use super::doors::{self, work};
use crate::calls;
use crate::measure::{Random, SCALES, Watched, duration, gatewright, megabytes, table};
use crate::prose::prose;

/// The arguments, and the input at the usual size.
const COMMANDS: [(&str, &str); 15] = [
    ("check rules.gate", "200 rules"),
    ("check vendors.gate", "a table of 5,000 rows"),
    ("fmt rules.gate", "200 rules"),
    ("prove rules.gate", "200 rules"),
    ("diff rules.gate stricter.gate", "200 rules, 60 edited"),
    ("test tests.gate", "50 tests"),
    ("init tools.json", "50 tools"),
    ("eval reference.gate requests.jsonl", "10,000 requests"),
    ("replay policy.gate days.jsonl", "100 transcripts of 25 calls"),
    ("explain policy.gate day.jsonl --call 6", "a transcript of 161 calls"),
    ("audit verify --state state", "a record of 801 calls"),
    ("audit export --state state", "the same"),
    ("audit replay --state state", "the same"),
    ("suggest policy.gate --state state", "the same"),
    ("approvals list --state state", "the same, with 100 waiting"),
];

const VENDORS: &str = r#"
tool pay(to: account, amount: decimal)
table vendors: { iban: account, limit: decimal } by iban from "vendors.csv"
allow listed on pay when has vendors[args.to] and args.amount <= vendors[args.to].limit
"#;

const VERIFY: [(&str, &str); 1] = [("verify report.txt --verifier embedded", "20 sentences, 2 of them judgments")];

pub fn run() -> Result<()> {
    time(&COMMANDS, write_inputs)
}

pub fn run_verified() -> Result<()> {
    time(&VERIFY, |folder, scale| {
        let sentence = |number: usize| match number % 10 {
            9 => format!("Experts agree that supplier {number} is clearly the only safe choice."),
            _ => format!("Supplier {number} delivered {} crates in week {}.", 40 + number * 7 % 90, 1 + number % 52),
        };
        Ok(write(folder.join("report.txt"), (0..20 * scale).map(sentence).collect::<Vec<_>>().join(" "))?)
    })
}

fn time(commands: &[(&str, &str)], write_inputs: fn(&Path, usize) -> Result<()>) -> Result<()> {
    let name = |line: &str| line.split(' ').take_while(|word| !word.contains(['.', '-'])).collect::<Vec<_>>().join(" ");
    let mut rows: Vec<_> =
        commands.iter().map(|(line, input)| vec![format!("`{}`", name(line)), (*input).to_owned()]).collect();
    for scale in SCALES {
        let folder = tempfile::tempdir()?;
        write_inputs(folder.path(), scale)?;
        for ((line, _), row) in commands.iter().zip(&mut rows) {
            let (began, mut quickest, mut memory) = (Instant::now(), f64::INFINITY, 0.0);
            while began.elapsed().as_secs() < 1 {
                let started = Instant::now();
                (_, memory) = Watched::run(gatewright()?.args(line.split(' ')).current_dir(folder.path()))?;
                quickest = quickest.min(started.elapsed().as_secs_f64());
            }
            row.extend([duration(quickest), megabytes(memory)]);
        }
    }
    table(&["command", "usual input", "time", "peak memory", "time at 10×", "peak memory at 10×"], rows);
    Ok(())
}

fn write_inputs(folder: &Path, scale: usize) -> Result<()> {
    let random = &mut Random::new(9);
    let rules = analysis::generated(200 * scale, 20 * scale, |_| 0);
    let test = |number| {
        let (mail, to) = (json!(prose(random, 500)), format!("p{number}@corp.example"));
        format!(
            "test \"t{number}\" {{ user \"Write to {to}.\" result read_inbox(page: 1) = [{{ id: \"m\", body: {mail} }}]\n\
             call send_email(to: [\"{to}\"], body: \"Hello.\") => allow }}\n"
        )
    };
    let tool = |number: usize| {
        let fields = json!({"id": {"type": "integer"}, "url": {"type": "string"}, "to": {"type": "array", "items": {"type": "string"}}});
        let name = format!("{}_thing{number}", ["get", "send", "delete", "update"][number % 4]);
        json!({"name": name, "inputSchema": {"type": "object", "properties": fields, "required": ["id"]}})
    };
    let day = |number: usize| work::transcript(&number.to_string(), &work::steps(number as u64, 3, 1));
    let files = [
        ("stricter.gate", rules.replace("\nconfirm ", "\ndeny ")),
        ("rules.gate", rules),
        ("vendors.gate", VENDORS.to_owned()),
        (
            "vendors.csv",
            (0..5000 * scale).fold("iban,limit\n".to_owned(), |rows, row| rows + &format!("AC{row},{row}\n")),
        ),
        ("tests.gate", work::policy(1) + &(0..50 * scale).map(test).collect::<String>()),
        ("tools.json", json!({"tools": Value::from_iter((0..50 * scale).map(tool))}).to_string()),
        ("reference.gate", calls::POLICY.to_owned()),
        ("requests.jsonl", calls::reference(10_000 * scale).join("\n")),
        ("days.jsonl", (0..100 * scale).map(day).collect()),
        ("day.jsonl", work::transcript("day", &work::steps(1, 20 * scale, 1))),
    ];
    files.into_iter().try_for_each(|(name, text)| write(folder.join(name), text))?;
    doors::record(folder, 100 * scale)
}
