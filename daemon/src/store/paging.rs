//! Reads one page of a list. A cursor is the sort key of the last row, so no page costs more than the first.

use futures_util::TryStreamExt;
use hcc_proto::{Code, HasRows, Result, pb};
use sqlx::{
    Row, Sqlite,
    query::Query,
    sqlite::{SqliteArguments, SqliteRow},
};

use crate::store::{Db, errors::failed};

/// With one more row of the largest size, a page still fits gRPC's usual limit of 4 MiB.
const PAGE_BYTES: usize = 5 << 19;

/// The sort key to go on after, or `start` for the first page.
pub fn cursor<T: serde::de::DeserializeOwned>(page: &pb::Page, start: T) -> Result<T> {
    if page.after.is_empty() {
        return Ok(start);
    }
    serde_json::from_str(&page.after).map_err(|_| Code::BadArgs.because("that is not a cursor of this list"))
}

/// `query` ends in `LIMIT ?`, which is bound here, and gives each row's sort key as JSON in a column `cursor`.
pub async fn read<L: HasRows<Row: prost::Message>>(
    db: &mut Db,
    query: Query<'_, Sqlite, SqliteArguments>,
    page: &pb::Page,
    convert: impl Fn(&SqliteRow) -> sqlx::Result<L::Row>,
) -> Result<L> {
    let mut found = query.bind(page.rows() as i64 + 1).fetch(db);
    let (mut rows, mut bytes, mut last) = (Vec::new(), 0, String::new());
    while let Some(stored) = found.try_next().await.map_err(failed)? {
        if rows.len() == page.rows() || bytes > PAGE_BYTES {
            return Ok(L::from_rows(rows, last));
        }
        let row = convert(&stored).map_err(failed)?;
        bytes += prost::Message::encoded_len(&row);
        last = stored.try_get("cursor").map_err(failed)?;
        rows.push(row);
    }
    Ok(L::from_rows(rows, String::new()))
}
