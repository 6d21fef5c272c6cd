//! MuJoCo's arrays as slices.

/// Reads entry `$id` of an array of a [`Model`](super::Model) that has one for each of `$count`. The `$item` is
/// given if it is not the array's own type.
macro_rules! entry {
    ($model:ident.$field:ident[$id:ident < $count:ident] $(: $item:ty)?) => {
        // SAFETY: mjmodel.h gives this length and this item for the array.
        unsafe { super::arrays::view($model.raw.$field $(.cast::<$item>())?, $model.raw.$count)[$id] }
    };
}
pub(super) use entry;

/// Views a MuJoCo array, whose pointer may be null when it is empty.
///
/// # Safety
/// `pointer` must hold `length` values for as long as the slice is used.
pub unsafe fn view<'a, T>(pointer: *const T, length: i64) -> &'a [T] {
    if length == 0 { &[] } else { unsafe { std::slice::from_raw_parts(pointer, length as usize) } }
}

/// # Safety
/// As for [`view`], and nothing else may use the array meanwhile.
pub unsafe fn view_mut<'a, T>(pointer: *mut T, length: i64) -> &'a mut [T] {
    if length == 0 { &mut [] } else { unsafe { std::slice::from_raw_parts_mut(pointer, length as usize) } }
}
