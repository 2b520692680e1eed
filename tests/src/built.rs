//! Builds the program and the libraries, which `cargo test` does not do for other packages.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use tempfile::TempDir;

/// The root of the checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("tests/ is in the checkout")
}

/// Cargo, at the root of the checkout.
pub fn cargo() -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(repository());
    // Build scripts watch these, so passing ours on would rebuild their crates on every run.
    for (name, _) in
        std::env::vars().filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    {
        cargo.env_remove(name);
    }
    cargo
}

/// Whether `msgt` is built with the kinds that need more than a C compiler.
pub fn is_full_build() -> bool {
    std::env::var_os("MSGT_TEST_FULL").is_some()
}

/// Builds one kind of target, and gives the folder that they are in.
fn build(targets: &str) -> PathBuf {
    let profile = if cfg!(debug_assertions) { "dev" } else { "release" };
    let features = is_full_build().then_some("--features=msgt/full");
    let built =
        cargo().args(["build", "--workspace", "--quiet", "--profile", profile, targets]).args(features).status();
    assert!(built.expect("cargo runs").success(), "the workspace builds");
    let this = std::env::current_exe().expect("the test binary has a path");
    this.ancestors().nth(2).expect("it is in <profile>/deps").to_owned()
}

static PROGRAMS: LazyLock<PathBuf> = LazyLock::new(|| build("--bins"));
static LIBRARIES: LazyLock<PathBuf> = LazyLock::new(|| build("--lib"));

/// The built `msgt`.
pub fn msgt_file() -> PathBuf {
    PROGRAMS.join("msgt")
}

/// The built cdylib of a workspace package, such as `order-pricing`.
pub fn library_file(package: &str) -> PathBuf {
    LIBRARIES.join(format!("{DLL_PREFIX}{}{DLL_SUFFIX}", package.replace('-', "_")))
}

/// A new plug-in folder that holds the cdylibs of these packages.
pub fn plugins(packages: &[&str]) -> TempDir {
    let folder = TempDir::new().expect("a temporary folder");
    for file in packages.iter().map(|package| library_file(package)) {
        std::fs::copy(&file, folder.path().join(file.file_name().expect("a file name"))).expect("the library is built");
    }
    folder
}
