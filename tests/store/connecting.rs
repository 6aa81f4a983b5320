//! Reaching PostgreSQL as it is really run: libpq's options, certificates, failover and poolers.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::cluster::{Cluster, free_port};
use crate::common::{gatewright, run};
use crate::faults::assert_unavailable;
use crate::rig::{KNOWN, Rig, call, eventually, pay, verdict};
use crate::{drivers, servers};

#[test]
#[ignore = "needs PostgreSQL"]
fn tls_is_checked_as_far_as_the_url_asks() {
    let rig = Rig::postgres();
    drop(rig.serve());
    let (base, query) = rig.database.as_ref().unwrap().split_once('?').unwrap();
    let ca = query.split_once("sslrootcert=").unwrap().1;
    let (other, by_number) = (ca.replace("ca.crt", "other-ca.crt"), base.replace("localhost", "127.0.0.1"));
    let encrypted = |url: String| {
        let sql = "SELECT CAST(ssl AS INTEGER) FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
        Rig::at(&url).db().one(sql, &[], |row| row.int(0)).unwrap() == Some(1)
    };
    assert!(encrypted(base.into()));
    assert!(encrypted(format!("{base}?sslmode=require")));
    assert!(encrypted(format!("{by_number}?sslmode=verify-ca&sslrootcert={ca}")));
    assert!(!encrypted(format!("{base}?sslmode=disable")));
    for (url, cause) in [
        (format!("{by_number}?{query}"), "not valid for name"),
        (format!("{base}?sslmode=verify-ca&sslrootcert={other}"), "UnknownIssuer"),
        (format!("{base}?sslmode=require&sslrootcert={other}"), "UnknownIssuer"),
        (format!("{base}?sslmode=verify-full"), "UnknownIssuer"),
        (base.replace("open-sesame", "open-sesame-2"), "password authentication failed"),
    ] {
        let ran = Rig::at(&url).run(&["audit", "verify"]);
        assert!(ran.status == 2 && ran.err.contains(cause) && !ran.err.contains("sesame"), "{url}: {ran:?}");
    }
}

#[test]
fn a_bad_database_url_is_explained_without_its_password() {
    for (url, cause) in [
        ("mysql://ann:sesame@localhost/gate", "postgres://"),
        ("postgres://ann:sesame@localhost:port/gate", "port"),
        ("postgres://ann:open/sesame@localhost:port/gate", "port"),
        ("postgres://ann:sesame@localhost/gate?ssl_mode=require", "not a connection option"),
        ("postgres://ann:sesame@localhost/gate?gssencmode=require", "not supported"),
        ("postgres://ann:sesame@localhost/gate?sslmode=yes", "verify-full"),
        ("postgres://ann:sesame@localhost/gate?sslmode=verify-ca", "sslrootcert"),
        ("postgres://ann:sesame@localhost/gate?sslmode=require&sslrootcert=absent.crt", "absent.crt"),
    ] {
        let ran = Rig::at(url).run(&["audit", "verify"]);
        assert!(ran.status == 2 && ran.err.contains(cause) && !ran.err.contains("sesame"), "{url}: {ran:?}");
    }
    let help = run(gatewright().args(["serve", "--help"]).env("GATEWRIGHT_DATABASE", "postgres://a:sesame@b/c"), "");
    assert!(help.out.contains("--database") && !help.out.contains("sesame"));
}

/// Checks that the gate and `psql` both reach the store at `url`, or that both refuse to.
fn assert_as_psql(home: &Path, url: &str, variables: &[(&str, &str)], connects: bool) {
    let mut commands = [gatewright(), Command::new("psql")];
    commands[0].args(["audit", "verify", "--database", url]);
    commands[1].args(["--no-password", "--command", "SELECT FROM head", url]);
    for command in &mut commands {
        let ran = run(command.env("HOME", home).envs(variables.iter().copied()), "");
        assert_eq!(ran.status == 0, connects, "{command:?}: {ran:?}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn options_are_found_where_psql_finds_them() {
    let (cluster, rig) = Cluster::start();
    drop(rig.serve());
    let (port, socket) = (cluster.port.to_string(), cluster.folder().to_str().unwrap());
    cluster.restart_with(&format!("unix_socket_directories = '{socket}'"));
    let passfile = rig.write("passwords", &format!("# old\nlocalhost:1:*:gate:wrong\n*:{port}:*:gate:open-sesame\n"));
    std::fs::set_permissions(&passfile, PermissionsExt::from_mode(0o600)).unwrap();
    let services = format!("[other]\nport=1\n\n[gate]\nhost=localhost\nport={port}\nuser=gate\ndbname=postgres\n");
    let services = rig.write("services", &services);
    let (user, password) = ("postgres://gate:open-sesame@", ("PGPASSWORD", "open-sesame"));
    let whole = format!("{user}localhost:{port}/postgres");
    let connects = |url: &str, variables: &[(&str, &str)]| assert_as_psql(rig.folder.path(), url, variables, true);

    let all = [("PGHOST", "localhost"), ("PGPORT", &port), ("PGUSER", "gate"), ("PGDATABASE", "postgres"), password];
    connects("postgres://", &all);
    connects(&format!("{user}localhost/postgres"), &[("PGPORT", &port)]);
    connects(&whole, &[("PGHOST", "/absent"), ("PGPORT", "1"), ("PGPASSWORD", "wrong")]);
    connects(&format!("postgresql:///postgres?host=localhost&port={port}&user=gate&password=open%2Dsesame"), &[]);
    connects(&format!("{user}/postgres?host={socket}&port={port}"), &[]);
    connects(&format!("{user}{}:{port}/postgres", socket.replace('/', "%2F")), &[]);
    connects(&format!("{user}db.invalid:{port}/postgres?hostaddr=127.0.0.1"), &[]);
    connects(&format!("{user}%2Fabsent:1,localhost:{port}/postgres?target_session_attrs=primary"), &[]);
    connects(&format!("postgres://gate@localhost:{port}/postgres"), &[("PGPASSFILE", &passfile)]);
    connects("postgres://?service=gate", &[("PGSERVICEFILE", &services), password]);
    let tuning = "connect_timeout=10&keepalives=1&keepalives_idle=30&keepalives_interval=5&keepalives_count=3\
        &tcp_user_timeout=9000&client_encoding=UTF8&gssencmode=disable&application_name=a%20gate's\
        &options=-c%20work_mem%3D8MB&ssl_min_protocol_version=TLSv1.3&channel_binding=require&sslcompression=0";
    connects(&format!("{whole}?{tuning}"), &[]);
    for option in ["target_session_attrs=standby", "options=-c%20search_path%3Dother", "sslmod=require"] {
        assert_as_psql(rig.folder.path(), &format!("{whole}?{option}"), &[], false);
    }
}

/// The certificates of "Creating Certificates" in PostgreSQL's manual, and some that nobody should take.
const CERTIFICATES: &str = r#"
    set -e
    request() { openssl req -new -newkey "$3" -nodes -out $1.csr -keyout $1.key -subj "/CN=$2"; }
    sign() { openssl x509 -req -in $1.csr -days $3 -CA $2.crt -CAkey $2.key -CAcreateserial -out $1.crt "${@:4}"; }
    issue() { request $1 "$2" rsa:2048; sign $1 $3 ${4:-2} "${@:5}"; cat $3.crt >>$1.crt; }
    echo basicConstraints=critical,CA:TRUE >authority.ext
    for name in root impostor; do
      request $name root rsa:2048
      openssl x509 -req -in $name.csr -days 2 -extfile authority.ext -signkey $name.key -out $name.crt
    done
    openssl req -new -x509 -days 2 -nodes -out self-signed.crt -keyout self-signed.key -subj /CN=localhost
    issue intermediate intermediate root 2 -extfile authority.ext
    issue v1 localhost root
    issue chained localhost intermediate
    issue client gate root
    issue misnamed elsewhere root
    issue expired localhost root -1
    issue forged localhost impostor
    issue by-a-leaf localhost client
    cp client.key own-client.key
    chmod 600 *.key
    find . -maxdepth 1 -name '*.key' ! -name own-client.key -exec chown --reference=data {} +
"#;

#[test]
#[ignore = "needs PostgreSQL"]
fn certificates_are_taken_and_refused_as_psql_does() {
    let (cluster, rig) = Cluster::start();
    drop(rig.serve());
    let made = run(Command::new("bash").args(["-c", CERTIFICATES]).current_dir(cluster.folder()), "");
    assert_eq!(made.status, 0, "{made:?}");
    let folder = cluster.folder().display();
    let present = |name: &str, more: &str| {
        cluster.restart_with(&format!("ssl_cert_file = '../{name}.crt'\nssl_key_file = '../{name}.key'\n{more}"));
    };
    let check = |options: &str, connects| {
        let url = format!("postgres://gate:open-sesame@localhost:{}/postgres?{options}", cluster.port);
        assert_as_psql(rig.folder.path(), &url, &[], connects);
    };
    for (name, root, chain_holds, name_holds) in [
        ("v1", "root", true, true),
        ("chained", "root", true, true),
        ("self-signed", "self-signed", true, true),
        ("misnamed", "root", true, false),
        ("expired", "root", false, false),
        ("forged", "root", false, false),
        ("by-a-leaf", "root", false, false),
    ] {
        present(name, "");
        check("sslmode=require", true);
        check(&format!("sslmode=verify-ca&sslrootcert={folder}/{root}.crt"), chain_holds);
        check(&format!("sslmode=verify-full&sslrootcert={folder}/{root}.crt"), name_holds);
    }

    std::fs::write(cluster.folder().join("data/pg_hba.conf"), "hostssl all all all cert\n").unwrap();
    present("v1", "ssl_ca_file = '../root.crt'\nssl_max_protocol_version = 'TLSv1.2'");
    let server = format!("sslmode=verify-full&sslrootcert={folder}/root.crt");
    check(&server, false);
    check(&format!("{server}&sslcert={folder}/client.crt&sslkey={folder}/own-client.key"), true);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_host_list_follows_the_primary() {
    let (first, direct) = Cluster::start();
    let second = Cluster::standby_of(&direct);
    let url = |one: &Cluster, other: &Cluster| {
        format!("postgres://gate:open-sesame@localhost:{},localhost:{}/postgres", one.port, other.port)
    };
    let rigs = [Rig::at(&url(&first, &second)), Rig::at(&url(&second, &first))];
    let key_file = direct.write("key", &"k".repeat(32));
    let servers = rigs.each_ref().map(|rig| rig.serve_with(&["--key-file", &key_file]));
    first.restart_with("synchronous_standby_names = '*'");
    let chat = servers[0].conversation(&format!("Pay {KNOWN}."));
    assert_eq!(verdict(&pay(&servers[1], &chat, KNOWN, 600)), "allow all");
    let asked = pay(&servers[0], &chat, "XX1Q", 0);
    let approval = format!("/v1/approvals/{}", asked["approval"]["id"].as_str().unwrap());

    first.tell(&["stop"]);
    for server in &servers {
        assert_unavailable(server.post(&server.host, "/v1/authorize", call("ping", json!({}))), "it is a standby");
    }
    second.tell(&["promote"]);
    assert_eq!(servers[0].settle(&asked, "approve").0, 200);
    // The old primary comes back, writable and out of date.
    assert_eq!(verdict(&pay(&servers[1], &chat, KNOWN, 400)), "allow all");
    first.tell(&["start"]);
    for server in &servers {
        assert_eq!(verdict(&pay(server, &chat, KNOWN, 1)), "deny cap");
        assert_eq!(server.get(&server.host, &approval).1["status"], "approved");
    }
    rigs[1].assert_sound();
}

#[test]
#[ignore = "needs PostgreSQL and PgBouncer"]
fn a_pooler_in_transaction_mode_changes_nothing() {
    let (mut cluster, direct) = Cluster::start();
    let port = free_port();
    cluster.start_pooler(port);
    let pooled = |name: &str| {
        direct.db().script(&format!("CREATE DATABASE {name}")).unwrap();
        Rig::at(&format!("postgres://gate:open-sesame@localhost:{port}/{name}"))
    };
    eventually("the pooler listens", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
    drivers::bytes_and_nulls_come_back_as_they_were_stored(pooled("bytes"));
    drivers::a_pipeline_runs_in_order_and_numbers_its_rows(pooled("pipeline"));
    drivers::a_bad_statement_is_not_a_lost_connection(pooled("errors"));
    drivers::a_commit_that_succeeds_has_stored_the_transaction(pooled("commits"));
    servers::racing_requests_get_one_permit_one_redemption_and_no_more_than_the_cap(pooled("racing"));

    // The pooler's other clients get its backends with no setting of ours.
    let url = format!("postgres://gate:open-sesame@localhost:{port}/racing");
    let ran = run(Command::new("psql").args(["--no-align", "--tuples-only", &url]), "SHOW lock_timeout;".repeat(3));
    assert_eq!(ran.out, "0\n0\n0\n");
}
