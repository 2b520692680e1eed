//! `msgt guides infer`.

use message_transform_tests::Site;

use super::words;

#[test]
fn kept_traffic_gives_the_guide_that_its_files_give() {
    let site = Site::new(&[]);
    site.copy("examples/wholesaler/samples");
    site.run(&words("enqueue inbox boatyard.x12 harbour.x12 kiel.edi web.csv"), "");
    let both = site.run(&words("guides infer boatyard.x12 harbour.x12"), "");
    assert!(both.contains("codes DZ EA FT"), "{both}");
    assert_eq!(site.run(&words("guides infer --queue inbox --type 850"), ""), both);
    assert_eq!(
        site.run(&words("guides infer --queue inbox --partner BOATYARD"), ""),
        site.run(&words("guides infer boatyard.x12"), "")
    );
    site.attempt(&words("guides infer --queue inbox"), "").refused(65, &["850, ORDERS", "--type"]);
    site.attempt(&words("guides infer web.csv"), "").refused(65, &["web.csv does not start with ISA"]);
    site.attempt(&words("guides infer kiel.edi --since 1d"), "").refused(2, &["cannot be used with"]);
}
