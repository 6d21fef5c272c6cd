//! Calls into a library that is loaded at run time.

/// Turns bindgen's declarations into functions that call through a table, which `link` fills.
macro_rules! functions {
    ($(pub fn $name:ident($($argument:ident: $kind:ty),* $(,)?) $(-> $result:ty)?;)*) => {
        struct Table {
            $($name: unsafe extern "C-unwind" fn($($kind),*) $(-> $result)?,)*
            _library: libloading::Library,
        }

        static TABLE: std::sync::OnceLock<Table> = std::sync::OnceLock::new();

        pub unsafe fn link(path: &std::ffi::OsStr) -> anyhow::Result<()> {
            let library = libloading::Library::new(path)?;
            _ = TABLE.set(Table { $($name: *library.get(stringify!($name))?,)* _library: library });
            Ok(())
        }

        $(pub unsafe fn $name($($argument: $kind),*) $(-> $result)? {
            (TABLE.get().expect("compiling a model links the library").$name)($($argument),*)
        })*
    };
}
pub(super) use functions;
