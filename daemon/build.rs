//! Copies xterm.js from where npm puts it, for the console to embed. Without npm the copies are empty.

use std::{env, fs, io, path::Path};

fn main() -> io::Result<()> {
    let (packages, out) = (Path::new("console/node_modules/@xterm"), env::var("OUT_DIR").map_err(io::Error::other)?);
    println!("cargo:rerun-if-changed={}", if packages.exists() { packages } else { Path::new("console") }.display());
    for file in ["xterm/lib/xterm.mjs", "xterm/css/xterm.css", "addon-fit/lib/addon-fit.mjs"].map(Path::new) {
        let contents = if packages.exists() { fs::read(packages.join(file))? } else { Vec::new() };
        fs::write(Path::new(&out).join(file.file_name().unwrap_or_default()), contents)?;
    }
    Ok(())
}
