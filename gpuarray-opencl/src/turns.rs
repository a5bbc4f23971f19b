//! Keeps the release of a kernel apart from builds, on the one platform that needs it.
//!
//! Intel's platform for CPUs gives each thread one LLVM context, which holds every program that the thread has built.
//! Releasing one from another thread changes that context during a build, which may then hang or crash.

use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use crate::maker::Maker;

static COMPILER: RwLock<()> = RwLock::new(());

/// To be held while anything is built. Builds go on side by side. Dropping a `Function` under it would deadlock.
pub fn to_build(maker: Maker) -> Option<RwLockReadGuard<'static, ()>> {
    (maker == Maker::IntelCpu).then(|| COMPILER.read().unwrap_or_else(PoisonError::into_inner))
}

/// To be held while a kernel is released.
pub fn to_release(maker: Maker) -> Option<RwLockWriteGuard<'static, ()>> {
    (maker == Maker::IntelCpu).then(|| COMPILER.write().unwrap_or_else(PoisonError::into_inner))
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::thread;
    use std::time::Duration;

    use gpuarray_kernels::{Driver, Source};

    use super::*;
    use crate::driver::OpenCl;
    use crate::platforms;

    /// A kernel with many accesses to memory, since it is their metadata that a build and a release fight over.
    fn source(number: usize) -> Source {
        let calls: String = (0..20).map(|k| format!("mix_in(x, y, {});\n", number * 20 + k)).collect();
        let text = format!(
            "static inline __attribute__((always_inline)) void mix_in(__global float *x, __global int *y, int k) {{
                const size_t i = get_global_id(0);
                x[y[i + k]] += x[i + y[k]];
                y[i * k] ^= y[y[i] + k];
            }}
            __kernel void mixed(__global float *x, __global int *y) {{ {calls} }}"
        );
        Source {
            text,
            entry: "mixed".into(),
            from_user: None,
            registers: None,
            waits: false,
            light: None,
            needed_group: None,
        }
    }

    #[test]
    #[ignore = "needs Intel's OpenCL for CPUs as the first platform"]
    fn on_intel_a_thread_may_build_while_another_releases_what_it_built() {
        const ROUNDS: usize = 8;
        const KERNELS: usize = 30;
        let found = platforms::numbered(0).unwrap();
        assert_eq!(found.maker, Maker::IntelCpu);
        let (opencl, (sender, released)) = (OpenCl::open(found).unwrap(), mpsc::channel());
        thread::spawn(move || {
            let mut kernels = (0..).map(|number| opencl.compile(&source(number), None, false).unwrap());
            let mut old: Vec<_> = kernels.by_ref().take(KERNELS).collect();
            for _ in 0..ROUNDS {
                let releasing = thread::spawn(move || {
                    for kernel in old {
                        thread::sleep(Duration::from_millis(1));
                        drop(kernel);
                    }
                });
                old = kernels.by_ref().take(KERNELS).collect();
                sender.send(releasing.join().is_ok()).unwrap();
            }
        });
        for _ in 0..ROUNDS {
            assert_eq!(released.recv_timeout(Duration::from_secs(120)), Ok(true), "a build hangs");
        }
    }
}
