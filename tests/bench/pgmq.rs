//! The plain cycle of pgmq, from the SQL in its crate.

use std::path::Path;

use message_transform_tests::{PostgresDatabase, cargo};
use serde_json::Value;

use crate::measure::rate;
use crate::workload::ORDERS;

/// Cargo fetches the crate for a package that names it. Nothing is built.
fn script() -> String {
    let folder = tempfile::tempdir().unwrap();
    let package = "[package]\nname = 'none'\n[lib]\npath = 'none.rs'\n[workspace]\n\
        [dependencies]\npgmq = { version = '=0.33.7', default-features = false }";
    std::fs::write(folder.path().join("Cargo.toml"), package).unwrap();
    let mut list = cargo();
    list.args(["metadata", "--format-version=1", "--manifest-path"]).arg(folder.path().join("Cargo.toml"));
    let metadata: Value = serde_json::from_slice(&list.output().unwrap().stdout).unwrap();
    let pgmq = metadata["packages"].as_array().unwrap().iter().find(|package| package["name"] == "pgmq").unwrap();
    let manifest = Path::new(pgmq["manifest_path"].as_str().unwrap());
    std::fs::read_to_string(manifest.with_file_name("src/install/embedded/sql/pgmq.sql")).unwrap()
}

/// One round in batches of 100: send, read and delete. It starts without the dead rows of the last.
pub fn side(database: &PostgresDatabase, count: usize) -> impl FnMut() -> f64 + use<> {
    let mut client = database.client();
    client.batch_execute(&format!("CREATE SCHEMA IF NOT EXISTS pgmq; {}; SELECT pgmq.create('q')", script())).unwrap();
    let [send, read, delete] = [
        "SELECT pgmq.send_batch('q', $1::text[]::jsonb[])",
        "SELECT msg_id, message::text FROM pgmq.read('q', 60, 100)",
        "SELECT pgmq.delete('q', $1::bigint[])",
    ]
    .map(|sql| client.prepare(sql).unwrap());
    move || {
        client.batch_execute("VACUUM").unwrap();
        rate(count, || {
            for sent in ORDERS.chunks(100).cycle().take(count / 100) {
                client.execute(&send, &[&sent.iter().map(|order| order.text.as_str()).collect::<Vec<_>>()]).unwrap();
                let rows = client.query(&read, &[]).unwrap();
                assert!(rows.iter().all(|row| row.get::<_, &str>(1).contains("SKU-")));
                let ids: Vec<i64> = rows.iter().map(|row| row.get(0)).collect();
                assert_eq!(client.execute(&delete, &[&ids]).unwrap(), 100);
            }
        })
    }
}
