//! What every reader and writer of files shares: text as people save it, tables, and atomic writes.

mod atomic;
mod cell;
mod ledger;
mod names;
mod sheet;
mod text;

pub use atomic::{Draft, write_atomically, write_atomically_with};
pub use cell::Cell;
pub use ledger::{Ledger, fingerprint};
pub use names::{natural_order, plain, without_folder};
pub use sheet::{Row, Sheet};
pub use text::{check_not_pointer, decode, read_text};
