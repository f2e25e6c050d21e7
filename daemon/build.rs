//! Copies xterm.js for the console to embed, and says what a build outside the checkout's own settings lacks.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    process::Command,
};

const FILES: [&str; 3] = ["xterm/lib/xterm.mjs", "xterm/css/xterm.css", "addon-fit/lib/addon-fit.mjs"];
const PACKAGES: &str = "node_modules/@xterm";

fn main() -> io::Result<()> {
    let out = PathBuf::from(env::var("OUT_DIR").map_err(io::Error::other)?);
    println!("cargo:rerun-if-changed=console/package-lock.json");
    let packages = Some(Path::new("console").join(PACKAGES)).filter(|it| it.exists()).map_or_else(|| fetch(&out), Ok);
    if let Err(error) = &packages {
        println!("cargo:warning=The web console will have no terminals, since npm could not fetch xterm.js: {error}");
        // A file that is missing makes the next build try again.
        println!("cargo:rerun-if-changed=console/{PACKAGES}");
    }
    for file in FILES.map(Path::new) {
        let contents = packages.as_ref().map_or(Ok(Vec::new()), |packages| fs::read(packages.join(file)))?;
        fs::write(out.join(file.file_name().unwrap_or_default()), contents)?;
    }
    // `cargo install --git` does not read `.cargo/config.toml`, which sets this.
    if env::var_os("LIBSQLITE3_FLAGS").is_none() {
        println!(
            "cargo:warning=This build has every feature, but slower writes and hooks: SQLite is not tuned, and hccctl \
             is not linked statically. A package, or deploy/install.sh in a checkout, has both."
        );
    }
    Ok(())
}

/// Installs the console's locked npm packages in `out`, and returns the folder with xterm.js.
fn fetch(out: &Path) -> io::Result<PathBuf> {
    for file in ["package.json", "package-lock.json"] {
        fs::copy(Path::new("console").join(file), out.join(file))?;
    }
    let arguments = "ci --omit=dev --ignore-scripts --no-audit --no-fund --fetch-retries=0".split(' ');
    let ended = Command::new("npm").current_dir(out).args(arguments).output()?.status;
    if ended.success() { Ok(out.join(PACKAGES)) } else { Err(io::Error::other(ended.to_string())) }
}
