//! Pages from the kernel.

use std::io;
use std::ops::Range;

pub(super) const PAGE: u64 = 4096;

/// Zeroed, writable memory, which costs nothing until it is touched.
pub(super) struct Mapping {
    base: *mut libc::c_void,
    mapped: usize,
    start: *mut u8,
}

// SAFETY: a mapping owns its pages, and belongs to no thread.
unsafe impl Send for Mapping {}

impl Mapping {
    pub(super) fn new(size: u64, align: u64) -> io::Result<Self> {
        let mapped = (size.max(1).next_multiple_of(PAGE) + align.saturating_sub(PAGE)) as usize;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: an anonymous mapping at an address of the kernel's choice touches no other memory.
        let base =
            unsafe { libc::mmap(std::ptr::null_mut(), mapped, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) };
        if base == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        let start = base.cast::<u8>().map_addr(|address| address.next_multiple_of(align.max(1) as usize));
        Ok(Self { base, mapped, start })
    }

    pub(super) fn at(&self, offset: u64) -> *mut u8 {
        self.start.wrapping_add(offset as usize)
    }

    fn holds(&self, offset: u64, size: u64) -> bool {
        offset + size <= (self.base.addr() + self.mapped - self.start.addr()) as u64
    }

    /// Copies `bytes` to pages that are still writable.
    pub(super) fn write(&mut self, offset: u64, bytes: &[u8]) {
        assert!(self.holds(offset, bytes.len() as u64));
        // SAFETY: the range lies in the mapping, to which nothing else refers while it is borrowed.
        unsafe { self.at(offset).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) }
    }

    /// Changes the protection of whole pages.
    pub(super) fn protect(&mut self, pages: Range<u64>, protection: libc::c_int) -> io::Result<()> {
        assert!(self.holds(pages.start, pages.end - pages.start));
        // SAFETY: the pages belong to this mapping.
        match unsafe { libc::mprotect(self.at(pages.start).cast(), (pages.end - pages.start) as usize, protection) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the range that `new` mapped.
        unsafe { libc::munmap(self.base, self.mapped) };
    }
}
