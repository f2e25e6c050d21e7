//! Work on the database as a whole: creating, migrating, copying, restoring and clearing it.

pub mod files;
pub mod garbage;
pub mod moving;
pub mod restore;
pub mod schema;
