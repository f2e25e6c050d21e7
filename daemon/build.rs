//! Bundles the web console for the daemon to embed, and says what a build outside the checkout's own settings lacks.

use std::{
    env, fs, io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
};

const LOCK_FILE: &str = "package-lock.json";

fn main() -> io::Result<()> {
    let out = PathBuf::from(env::var("OUT_DIR").map_err(io::Error::other)?);
    println!("cargo:rerun-if-changed=console/{LOCK_FILE}");
    println!("cargo:rerun-if-changed=console/src");
    if let Err(error) = install_packages(&out) {
        // Packages set this, so that none ships without the console.
        if env::var_os("HCC_REQUIRE_CONSOLE").is_some() {
            return Err(error);
        }
        println!("cargo:warning=This build has no web console, since npm could not fetch its packages: {error}");
        // A file that is missing makes the next build try again.
        println!("cargo:rerun-if-changed={}", out.join("never-written").display());
        fs::write(out.join("main.js"), "")?;
        fs::write(out.join("main.css"), "")?;
    } else {
        bundle(&out)?;
    }
    // `cargo install --git` does not read `.cargo/config.toml`, which sets this.
    if env::var_os("LIBSQLITE3_FLAGS").is_none() {
        println!(
            "cargo:warning=This build has slower writes and hooks: SQLite is not tuned, and hccctl is not linked \
             statically. A package, or deploy/install.sh in a checkout, has both."
        );
    }
    Ok(())
}

fn run(command: &mut Command) -> io::Result<()> {
    let output = command.output()?;
    if output.status.success() {
        return Ok(());
    }
    let said = String::from_utf8_lossy(&output.stderr).replace('\n', " ");
    Err(io::Error::other(format!("{}: {said}", output.status)))
}

/// Installs the console's locked npm packages in `out`, unless an earlier build has.
fn install_packages(out: &Path) -> io::Result<()> {
    let (locked, installed) = (fs::read(Path::new("console").join(LOCK_FILE))?, out.join("node_modules/.installed"));
    if fs::read(&installed).is_ok_and(|installed| installed == locked) {
        return Ok(());
    }
    fs::copy("console/package.json", out.join("package.json"))?;
    fs::write(out.join(LOCK_FILE), &locked)?;
    let arguments = "ci --omit=dev --ignore-scripts --no-audit --no-fund --fetch-retries=0".split(' ');
    run(Command::new("npm").current_dir(out).args(arguments))?;
    fs::write(installed, locked)
}

/// Writes `main.js` and `main.css` to `out`. The source is linked there, so that it imports the packages beside it.
fn bundle(out: &Path) -> io::Result<()> {
    let source = out.join("src");
    if source.is_symlink() {
        fs::remove_file(&source)?;
    }
    symlink(fs::canonicalize("console/src")?, source)?;
    let arguments = "src/main.tsx --bundle --minify --format=esm --target=es2023 --jsx=automatic \
                     --jsx-import-source=preact --preserve-symlinks --outdir=.";
    run(Command::new(out.join("node_modules/.bin/esbuild")).current_dir(out).args(arguments.split(' ')))
}
