//! URLs, TLS, and databases that are not what they should be.

use std::process::Command;

use serde_json::json;
use spine_test_support::{
    Rig, Running, has, like,
    postgres::{Cluster, PASSWORD},
    servers::free_port,
};

#[test]
fn a_database_that_cannot_be_used_is_named_and_its_password_is_not() {
    let (cluster, mut rig) = (Cluster::start(), Rig::new());
    let (url, newer, strange) = (cluster.url(), cluster.create("newer"), cluster.create("strange"));
    Rig::on(&newer).spine(&["db", "init"]).exits(0);
    cluster.sql(&newer, "UPDATE spine.settings SET format = 2").unwrap();
    cluster.sql(&strange, "CREATE SCHEMA spine; CREATE TABLE spine.vertebrae ()").unwrap();
    cluster.as_superuser("CREATE DATABASE latin OWNER owner ENCODING 'LATIN1' TEMPLATE template0");
    let cases = [
        (url.replace("postgres:", "mysql:"), "does not start with postgres://"),
        (url.replace('@', "@oops@"), "percent-encode"),
        (format!("{url}?sslmod=require"), "unknown option `sslmod`"),
        (url.replace('@', "x@"), "password authentication failed"),
        (url.replace(&cluster.port.to_string(), &free_port().to_string()), "Connection refused"),
        (url.replace("/fleet", "/absent"), "Create that database first"),
        (url.replace("/fleet", "/postgres"), "must be its owner's"),
        (url.replace("/fleet", "/latin"), "ENCODING 'UTF8'"),
        (format!("{url}?sslmode=require"), "does not support TLS"),
        (newer, "written by a newer Spine"),
        (strange, "not a Spine timeline"),
    ];
    for (url, expected) in cases {
        rig.point_at(&url);
        let said = rig.spine(&["list"]).exits(2).stderr;
        has(&said, &[expected]);
        assert!(!said.contains(PASSWORD), "{said}");
    }
    assert!(!rig.path("spine/timeline.db").exists());

    // Several that come to an empty database at once all get a timeline.
    rig.point_at(&url);
    let racers = [(); 6].map(|()| Running::spawn(&mut rig.command(&["emit", "note"])));
    racers.into_iter().for_each(|racer| drop(racer.finish().exits(0)));
    assert_eq!(rig.events("note").len(), 6);
    rig.spine(&["db", "init", "--blobs", &rig.text_path("blobs")])
        .refused(&["already has events", "spine db copy"]);
}

#[test]
fn tls_is_used_and_verified_as_the_url_asks() {
    let cluster = Cluster::with(|folder| {
        let key = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2";
        let script = format!(
            "for ca in ca other; do openssl req -x509 {key} -subj /CN=$ca -keyout $ca.key -out $ca.pem; done &&
             openssl req -x509 {key} -subj /CN=db -CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 \
                 -addext basicConstraints=CA:FALSE -keyout db.key -out db.pem &&
             printf 'local all all trust\nhostssl all all 127.0.0.1/32 scram-sha-256\n' > hba.conf"
        );
        let made = Command::new("sh").args(["-c", &script]).current_dir(folder).output().unwrap();
        assert!(made.status.success(), "{made:?}");
        let files = [("ssl_cert_file", "db.pem"), ("ssl_key_file", "db.key"), ("hba_file", "hba.conf")];
        let files = files.map(|(setting, file)| format!("{setting}={}", folder.join(file).display()));
        files.into_iter().chain(["ssl=on".to_owned()]).collect()
    });
    let (mut rig, folder) = (Rig::new(), cluster.folder.path().display());
    let verified = |file: &str| format!("?sslmode=verify-full&sslrootcert={folder}/{file}");
    for options in [String::new(), "?sslmode=require&channel_binding=require".to_owned(), verified("ca.pem")]
    {
        rig.point_at(&(cluster.url() + &options));
        rig.spine(&["emit", "note"]).exits(0);
    }
    let role = rig.json(&["db", "role", "add", "far"]);
    // The certificate lacks this name.
    let misnamed = |mode: &str, file: &str| {
        format!(
            "{}?sslmode={mode}&sslrootcert={folder}/{file}&hostaddr=127.0.0.1",
            cluster.url().replace("127.0.0.1", "localhost")
        )
    };
    for mode in ["require", "verify-ca", "verify-full"] {
        for file in ["ca.pem", "other.pem"] {
            let url = misnamed(mode, file);
            rig.point_at(&url);
            rig.spine(&["list"]).exits(if cluster.sql(&url, "SELECT").is_ok() { 0 } else { 2 });
        }
    }
    assert!(cluster.sql(&misnamed("verify-ca", "ca.pem"), "SELECT").is_ok());
    like(
        &json!(Rig::on(role["url"].as_str().unwrap()).events("note")),
        json!([{"seq": 1}, {"seq": 2}, {"seq": 3}]),
    );
    has(role["url"].as_str().unwrap(), &[&verified("ca.pem")]);

    let refused = [
        (cluster.url() + "?sslmode=disable", "no encryption"),
        (cluster.url() + "?sslmode=verify-full", "certificate"),
        (cluster.url() + &verified("other.pem"), "UnknownIssuer"),
        (cluster.url() + &verified("absent.pem"), "no certificate can be read"),
        (
            cluster.url().replace("127.0.0.1", "localhost") + &verified("ca.pem") + "&hostaddr=127.0.0.1",
            "not valid for name",
        ),
    ];
    for (url, expected) in refused {
        rig.point_at(&url);
        rig.spine(&["list"]).refused(&[expected]);
    }
}
