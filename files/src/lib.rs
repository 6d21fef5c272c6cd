//! What every reader and writer of files shares: text as people save it, tables, pictures, and atomic writes.

mod atomic;
mod cell;
mod csv_table;
mod names;
mod paths;
pub mod picture;
mod state;
mod text;

pub use atomic::{AtomicFile, write_atomically, write_atomically_with};
pub use cell::Cell;
pub use csv_table::{CsvTable, Row};
pub use names::{counted, first_of, natural_order, plain, without_folder, without_folders};
pub use paths::{cannot_read, cannot_write, create_folder, folder_of};
pub use state::{StateStore, fingerprint, hex};
pub use text::{check_not_pointer, decode, read_json, read_start, read_text};
