//! Checks a database's URL, and explains its errors. Nothing here ever repeats the URL, which may hold a password.

use std::{fs::File, net::IpAddr, path::Path};

use hcc_proto::{Code, Failure, Result, limits};
use sqlx::{
    ConnectOptions,
    postgres::{PgConnectOptions, PgSslMode},
};
use url::Url;

/// The driver would log any other parameter with its value.
const PARAMETERS: [&str; 9] =
    ["host", "port", "dbname", "user", "password", "sslmode", "sslrootcert", "sslcert", "sslkey"];

/// Where a cluster's database is, and how to log in.
#[derive(Clone)]
pub struct Address {
    pub options: PgConnectOptions,
    /// The role, host and database.
    pub shown: String,
}

fn bad(why: impl std::fmt::Display) -> Failure {
    Code::BadArgs.because(format!("the URL {why}; it should look like postgres://ROLE:PASSWORD@HOST:5432/DATABASE"))
}

impl Address {
    pub fn parse(text: &str) -> Result<Self> {
        limits::PATH.check("URL", text.len())?;
        let text = text.trim_start_matches('\u{feff}').trim();
        if !text.contains("://") || text.contains(['\n', '"']) {
            return Err(bad("must be one line with nothing around it, and a file is given as `- <FILE`"));
        }
        let url = Url::parse(text)
            .map_err(|why| bad(format!("is wrong ({why}); write a password's `/`, `?` and `#` as %2F, %3F and %23")))?;
        if !matches!(url.scheme(), "postgres" | "postgresql") {
            return Err(bad("has another scheme"));
        }
        if url.path().contains('@') || url.fragment().is_some() {
            return Err(bad("has a `/` or `#` in its password, which must be written %2F or %23"));
        }
        if url.query_pairs().any(|(name, _)| !PARAMETERS.contains(&&*name)) {
            return Err(bad(format!("has a parameter that is not one of {}", PARAMETERS.join(", "))));
        }
        for (name, path) in
            url.query_pairs().filter(|(name, _)| ["sslrootcert", "sslcert", "sslkey"].contains(&&**name))
        {
            // The daemon's working directory is not the caller's.
            if !Path::new(&*path).is_absolute() {
                return Err(Code::BadArgs.because(format!("{name} in the URL must be an absolute path")));
            }
            File::open(&*path)
                .map_err(|why| Code::ClusterRefused.because(format!("{name} {path} cannot be read: {why}")))?;
        }
        let mut options = PgConnectOptions::from_url(&url).map_err(|_| bad("has a wrong port, sslmode or escape"))?;
        let host = options.get_host().trim_matches(['[', ']']).to_owned();
        let socket = options.get_socket().map(|path| path.display().to_string());
        let is_local = socket.is_some()
            || host.starts_with('/')
            || host == "localhost"
            || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
        let mode = url.query_pairs().filter(|(name, _)| name == "sslmode").last().map(|(_, mode)| mode);
        if !is_local && mode.as_ref().is_some_and(|mode| mode != "verify-full") {
            return Err(Code::BadArgs.because(format!(
                "{host} is not on loopback, so it needs sslmode=verify-full; name its authority with sslrootcert=FILE"
            )));
        }
        // Whoever names an authority means it to be checked.
        if !is_local || (mode.is_none() && url.query_pairs().any(|(name, _)| name == "sslrootcert")) {
            options = options.ssl_mode(PgSslMode::VerifyFull);
        }
        let (role, port) = (options.get_username(), options.get_port());
        let shown = format!(
            "{role}@{}:{port}/{}",
            socket.unwrap_or(options.get_host().into()),
            options.get_database().unwrap_or(role)
        );
        Ok(Self { options: options.host(&host).application_name("hccd").disable_statement_logging(), shown })
    }

    /// Converts a driver's error into a failure that names its cause.
    pub fn failed(&self, error: sqlx::Error) -> Failure {
        let refused = |why: String| Code::ClusterRefused.because(format!("the database {} {why}", self.shown));
        let unreachable = |why: &dyn std::fmt::Display| {
            Code::ClusterUnreachable.because(format!("the database {} cannot be reached: {why}", self.shown))
        };
        let untrusted = |why: &dyn std::fmt::Display| {
            refused(format!("cannot be trusted over TLS: {why}; check its TLS settings, and sslrootcert in the URL"))
        };
        match &error {
            sqlx::Error::Database(answer) => match (&*answer.code().unwrap_or_default(), answer.message()) {
                ("28P01" | "28000", why) => refused(format!("refused the login: {why}")),
                ("42501", why) => refused(format!("withholds a privilege: {why}; the role must own the schema hcc")),
                ("42P01" | "3F000", _) => {
                    refused("has no cluster any more; restore it, or run `hccctl cluster leave --force`".into())
                }
                ("55P03" | "40P01", _) => {
                    Code::Busy.because("another host holds the project in the database; try again")
                }
                ("25006", _) => unreachable(&"it is a standby, and takes no writes"),
                (code, why) if ["08", "25", "53", "57", "58"].iter().any(|class| code.starts_with(class)) => {
                    unreachable(&why)
                }
                (_, why) => refused(format!("refused: {why}")),
            },
            sqlx::Error::Tls(why) => untrusted(why),
            sqlx::Error::Io(why) if why.get_ref().is_some_and(|inner| inner.is::<rustls::Error>()) => untrusted(why),
            sqlx::Error::Io(why) => unreachable(why),
            other => unreachable(other),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_and_sockets_go_without_verified_tls() {
        let verifies = |url| Address::parse(url).map(|it| matches!(it.options.get_ssl_mode(), PgSslMode::VerifyFull));
        for local in [
            "postgres://a@127.0.0.1/d",
            "postgres://a@[::1]/d",
            "postgres:///d?host=/run/pg",
            "\u{feff}postgres://localhost/d\r\n",
        ] {
            assert_eq!(verifies(local), Ok(false), "{local}");
        }
        for remote in
            ["postgres://a@db.example.com/d", "postgres://localhost/d?host=db.example.com", "postgres://10.0.0.1/d"]
        {
            assert_eq!(verifies(remote), Ok(true), "{remote}");
        }
        for mode in ["disable", "require", "verify-ca", "verify-full&sslmode=prefer"] {
            let refusal = Address::parse(&format!("postgres://db.example.com/d?sslmode={mode}")).err().unwrap();
            assert!(refusal.message.contains("needs sslmode=verify-full"));
        }
    }

    #[test]
    fn no_spelling_shows_the_password() {
        let urls = [
            "a:s3cret@h/d",
            "a:12/s3cret@h/d",
            "a:x/s3cret@h/d",
            "a:1#s3cret@h/d",
            "a:1?s3cret@h/d",
            "h/d?password=s3cret",
            "h/d?sslmode=s3cret",
        ];
        for url in urls {
            let shown =
                Address::parse(&format!("postgres://{url}")).map_or_else(|failure| failure.message, |it| it.shown);
            assert!(!shown.contains("s3cret"), "{shown}");
        }
    }
}
