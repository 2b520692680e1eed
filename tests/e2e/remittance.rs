//! The remittance example, as its README runs it.

use message_transform_tests::{Site, repository};

#[test]
fn the_readme_is_true_and_a_file_that_fails_books_nothing() {
    let (site, folder) = (Site::new(&["remittance"]), repository().join("transforms/examples/remittance"));
    let read = |name: &str| std::fs::read_to_string(folder.join(name)).unwrap();
    site.copy("transforms/examples/remittance");
    let erp = rusqlite::Connection::open(site.path("erp.db")).unwrap();
    erp.execute_batch(&read("erp.sql")).unwrap();
    let booked = || erp.query_row("SELECT group_concat(amount, ' ') FROM payment", [], |row| row.get::<_, String>(0));

    let readme = read("README.md");
    let commands = readme.lines().filter_map(|line| line.strip_prefix("msgt "));
    let outputs: Vec<_> = commands.map(|command| site.run(&command.split(' ').collect::<Vec<_>>(), "")).collect();
    assert_eq!(format!("\n{}", outputs[2..].concat()), readme.split("```").nth(3).unwrap());
    assert_eq!(booked().unwrap(), "100.10 19.90 0.20");

    // Each payment is booked, and then the total overflows in a rule with no error port.
    let huge = "R-1;500000000000000000000000000.00\n".repeat(2);
    site.attempt(&["enqueue", "payments"], huge).refused(65, &["example.TotalByCustomer", "line 2", "28 digits"]);
    assert_eq!(booked().unwrap(), "100.10 19.90 0.20");
}
