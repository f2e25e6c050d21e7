//! Traits for what requests and replies have in common. `build.rs` derives the impls from the `.proto` files.

use crate::pb::*;

/// The request of one gRPC method, which knows that method's path and reply type.
pub trait Rpc: prost::Message + Clone + 'static {
    type Reply: prost::Message + Default + 'static;
    const PATH: &str;
}

/// A request with a `call` field, which says who is calling and from where.
pub trait HasCall {
    fn call_mut(&mut self) -> &mut Option<Call>;
}

/// A request for one page of a list.
pub trait HasPage {
    fn page_mut(&mut self) -> &mut Option<Page>;
}

/// A reply that holds one page of a list, and the cursor of the next page.
pub trait HasRows {
    type Row;
    fn from_rows(rows: Vec<Self::Row>, next: String) -> Self;
    fn into_rows(self) -> (Vec<Self::Row>, String);
}

macro_rules! has_call {
    ($request:ty) => {
        impl HasCall for $request {
            fn call_mut(&mut self) -> &mut Option<Call> {
                &mut self.call
            }
        }
    };
}

macro_rules! has_page {
    ($request:ty) => {
        impl HasPage for $request {
            fn page_mut(&mut self) -> &mut Option<Page> {
                &mut self.page
            }
        }
    };
}

macro_rules! has_rows {
    ($list:ty, $row:ty) => {
        impl HasRows for $list {
            type Row = $row;
            fn from_rows(rows: Vec<$row>, next: String) -> Self {
                Self { rows, next }
            }
            fn into_rows(self) -> (Vec<$row>, String) {
                (self.rows, self.next)
            }
        }
    };
}

macro_rules! address_field {
    (required $function:ident, $field:literal) => {
        pub(crate) fn $function<S: serde::Serializer>(address: &str, to: S) -> Result<S::Ok, S::Error> {
            crate::address::as_fields($field, Some(address), to)
        }
    };
    (optional $function:ident, $field:literal) => {
        pub(crate) fn $function<S: serde::Serializer>(address: &Option<String>, to: S) -> Result<S::Ok, S::Error> {
            crate::address::as_fields($field, address.as_deref(), to)
        }
    };
}

include!(concat!(env!("OUT_DIR"), "/impls.rs"));

impl Page {
    pub const MAX_ROWS: u32 = 1000;

    pub fn first(limit: u32) -> Self {
        Self { limit, after: String::new() }
    }

    /// Returns how many rows the page may hold. A limit of 0 means the maximum.
    pub fn rows(&self) -> usize {
        (if self.limit == 0 { Self::MAX_ROWS } else { self.limit.min(Self::MAX_ROWS) }) as usize
    }
}
