//! Reads one page of a list. A cursor is the sort key of the last row, so no page costs more than the first.

use std::borrow::Cow;

use futures_util::{TryStreamExt, stream::BoxStream};
use hcc_proto::{Code, HasRows, Result, pb};

use crate::store::{
    query::{Decoded, Query, Row},
    value::Param,
};

/// A page ends once it is past this size. With one more row of the largest size, it still fits gRPC's usual limit of 4
/// MiB.
const PAGE_BYTES: usize = 5 << 19;

/// Returns the sort key to go on after, or `start` for the first page.
pub fn cursor<T: serde::de::DeserializeOwned>(page: &pb::Page, start: T) -> Result<T> {
    if page.after.is_empty() {
        return Ok(start);
    }
    serde_json::from_str(&page.after).map_err(|_| Code::BadArgs.because("that is not a cursor of this list"))
}

/// A query for one page of the list `L`.
pub struct Paged<L: HasRows> {
    query: Query<(L::Row, String)>,
    max_rows: usize,
}

impl<L: HasRows<Row: prost::Message>> Paged<L> {
    /// Builds the query. The last parameter of `sql` must be its limit, which is bound here, and its column `cursor`
    /// must hold the sort key as JSON.
    pub fn new(
        sql: impl Into<Cow<'static, str>>,
        params: impl Into<Vec<Param>>,
        page: &pb::Page,
        decode: impl Fn(&Row) -> Decoded<L::Row> + Send + Sync + 'static,
    ) -> Self {
        let mut params = params.into();
        params.push((page.rows() + 1).into());
        let query = Query::new(sql, params, move |row| Ok((decode(row)?, row.get("cursor")?)));
        Self { query, max_rows: page.rows() }
    }

    /// Runs the query through `fetch`, and stops when the page is full.
    pub async fn collect<'a>(
        self,
        fetch: impl FnOnce(Query<(L::Row, String)>) -> BoxStream<'a, Result<(L::Row, String)>>,
    ) -> Result<L> {
        let mut found = fetch(self.query);
        let (mut rows, mut bytes, mut last) = (Vec::new(), 0, String::new());
        while let Some((row, cursor)) = found.try_next().await? {
            if rows.len() == self.max_rows || bytes > PAGE_BYTES {
                return Ok(L::from_rows(rows, last));
            }
            bytes += prost::Message::encoded_len(&row);
            last = cursor;
            rows.push(row);
        }
        Ok(L::from_rows(rows, String::new()))
    }
}
