//! What every reader and writer of files shares: text as people save it, tables, pictures, and atomic writes.

mod atomic;
mod cell;
mod csv_table;
mod names;
pub mod picture;
mod state;
mod text;

pub use atomic::{AtomicFile, write_atomically, write_atomically_with};
pub use cell::Cell;
pub use csv_table::{CsvTable, Row};
pub use names::{natural_order, plain, without_folder, without_folders};
pub use state::{StateStore, fingerprint};
pub use text::{check_not_pointer, decode, read_json, read_text};
