//! Declares index types, so that an index of one vector cannot be used on another.

/// Declares a `u32` newtype that indexes an [`index_vec::IndexVec`].
macro_rules! define_index {
    ($(#[$attribute:meta])* $name:ident) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);

        impl index_vec::Idx for $name {
            #[inline]
            fn from_usize(index: usize) -> $name {
                $name(index as u32)
            }

            #[inline]
            fn index(self) -> usize {
                self.0 as usize
            }
        }
    };
}

pub(crate) use define_index;
