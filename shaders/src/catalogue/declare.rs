//! The macros in which the catalogue is written.

/// Declares each kernel as a struct of its constants and parameters.
macro_rules! kernels {
    ($(
        $(#[$doc:meta])*
        $kernel:ident = $file:literal, $reach:ident $(with $shared:ident)? $(using $form:ident)? {
            reads: [$($read:ident),*],
            writes: [$($write:ident),*],
            constants: { $($(#[$constant_doc:meta])* $constant:ident: $type:ty,)* },
            params: { $($(#[$param_doc:meta])* $param:ident,)* },
        }
    )*) => {
        $(
            $(#[$doc])*
            #[derive(Clone, Copy, Debug)]
            pub struct $kernel {
                /// The workgroup size.
                pub threads: u32,
                $(
                    /// The parameters that it shares with other kernels.
                    pub shared: $shared,
                )?
                $(
                    /// The constants that it shares with other kernels.
                    pub form: $form,
                )?
                $($(#[$constant_doc])* pub $constant: $type,)*
                $($(#[$param_doc])* pub $param: u32,)*
            }

            impl Launch for $kernel {
                const KERNEL: &'static Kernel = &Kernel {
                    name: $file,
                    reads: &[$(stringify!($read)),*],
                    writes: &[$(stringify!($write)),*],
                    reach: Reach::$reach,
                    constants: &[&["threads", $(stringify!($constant)),*], $($form::NAMES)?],
                    params: &[$($shared::NAMES,)? &[$(stringify!($param)),*]],
                };

                fn constants(&self) -> SmallVec<[u32; 24]> {
                    let shared: &[&[u32]] = &[$(&$form::values(&self.form))?];
                    let shared = shared.iter().copied().flatten().copied();
                    [self.threads, $(self.$constant.into()),*].into_iter().chain(shared).collect()
                }

                fn params(&self, groups: std::ops::Range<u32>) -> SmallVec<[u32; 16]> {
                    let shared: &[&[u32]] = &[$(&$shared::values(&self.shared))?];
                    let shared = shared.iter().copied().flatten().copied();
                    let groups = [groups.start, groups.end - groups.start];
                    groups.into_iter().chain(shared).chain([$(self.$param),*]).collect()
                }
            }
        )*
    };
}

/// Declares parameters, or constants, that several kernels have.
macro_rules! shared {
    ($(#[$doc:meta])* $name:ident { $($(#[$param_doc:meta])* $param:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default)]
        pub struct $name {
            $($(#[$param_doc])* pub $param: u32,)*
        }

        impl $name {
            pub(crate) const NAMES: &[&str] = &[$(stringify!($param)),*];

            pub(crate) fn values(&self) -> [u32; Self::NAMES.len()] {
                [$(self.$param),*]
            }
        }
    };
}

pub(super) use {kernels, shared};
