//! Finds symbols in this process.

use libc::c_void;
use std::ffi::{CStr, CString};

/// Where the functions are that C programs and legalized code expect, if this process has not loaded them.
const LIBRARIES: [&CStr; 4] = [c"libm.so.6", c"libgcc_s.so.1", c"libatomic.so.1", c"libgomp.so.1"];

/// The libraries that were opened so far, in the order of [`LIBRARIES`]. A missing one is null.
#[derive(Default)]
pub(super) struct Host(Vec<*mut c_void>);

impl Host {
    pub(super) fn find(&mut self, name: &str) -> Option<u64> {
        let name = CString::new(name).ok()?;
        let find_in = |library| {
            // SAFETY: the handle is open or `RTLD_DEFAULT`, and the name ends in a zero.
            let address = unsafe { libc::dlsym(library, name.as_ptr()) };
            (!address.is_null()).then_some(address as u64)
        };
        find_in(libc::RTLD_DEFAULT).or_else(|| (0..LIBRARIES.len()).find_map(|index| find_in(self.library(index)?)))
    }

    fn library(&mut self, index: usize) -> Option<*mut c_void> {
        if index == self.0.len() {
            // libgomp keeps idle threads in its code, so it must stay loaded.
            let mode = libc::RTLD_NOW | libc::RTLD_LOCAL | libc::RTLD_NODELETE;
            // SAFETY: these libraries are part of the C runtime, and are safe to load at any time.
            self.0.push(unsafe { libc::dlopen(LIBRARIES[index].as_ptr(), mode) });
        }
        Some(self.0[index]).filter(|handle| !handle.is_null())
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        for &handle in self.0.iter().filter(|handle| !handle.is_null()) {
            // SAFETY: the handle is open, and the code that used it is gone.
            unsafe { libc::dlclose(handle) };
        }
    }
}
