//! pgbouncer, and the habits of managed services.

use spine_test_support::{Rig, has, postgres::Cluster};

#[test]
fn a_pooler_that_shares_sessions_is_refused_with_nothing_set_and_one_that_keeps_them_works() {
    let cluster = Cluster::start();
    let (_pooler, url) = cluster.pooler("transaction");
    Rig::on(&url).spine(&["list"]).refused(&["pooler", "session mode"]);
    assert_eq!(cluster.sql(&url, "SHOW enable_seqscan").unwrap(), "on");

    let (_pooler, url) = cluster.pooler("session");
    let rig = Rig::on(&url);
    rig.spine(&["emit", "note"]).exits(0);
    assert_eq!(rig.events("note").len(), 1);
    let role = rig.json(&["db", "role", "add", "far"]);
    has(role["url"].as_str().unwrap(), &[&format!("//{}.project:", role["role"].as_str().unwrap())]);
}

#[test]
fn a_password_is_sent_in_the_clear_only_to_a_service_that_takes_no_hash() {
    let cluster = Cluster::start();
    let rig = Rig::on(&cluster.url());
    rig.spine(&["db", "init"]).exits(0);
    // It stands in for Neon, and only for the host of that name.
    let fussy = "CREATE FUNCTION spine.fussy() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF NEW.host = 'neon' AND current_query() LIKE '%SCRAM-SHA-256%' THEN RAISE 'Neon only supports being given plaintext passwords'; END IF;
            IF NEW.host <> 'neon' AND current_query() NOT LIKE '%SCRAM-SHA-256%' THEN RAISE 'no hash'; END IF;
            RETURN NEW;
        END $$;
        CREATE TRIGGER fussy BEFORE INSERT ON spine.workers FOR EACH ROW EXECUTE FUNCTION spine.fussy()";
    cluster.sql(&cluster.url(), fussy).unwrap();
    for host in ["neon", "other"] {
        let role = rig.json(&["db", "role", "add", host]);
        assert_eq!(cluster.sql(role["url"].as_str().unwrap(), "SELECT session_user").unwrap(), role["role"]);
    }
}
