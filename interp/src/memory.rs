//! Objects and their addresses.
//!
//! Each object has 4 GiB of addresses to itself, and starts near their middle. The upper half of
//! an address is therefore the object's *key*: its slot in the table, and how often that slot has
//! been reused. An access finds its object without a search, and a stale pointer finds none.

use crate::cell::Cell;
use crate::error::{ErrorKind, Fault, Result};
use hopt_ir::Name;
use std::collections::VecDeque;
use std::ops::Range;

const SLOT_BITS: u32 = 24;
const SLOT_MASK: u32 = (1 << SLOT_BITS) - 1;
/// Keys leave the sign bit of an address clear.
const KEY_MASK: u32 = u32::MAX >> 1;
/// How many freed slots wait before the first is used again.
const QUARANTINE: usize = 256;
const ORIGIN: u32 = 1 << 30;
const MAX_OBJECT_BYTES: u64 = 2 << 30;
const MIN_ALIGN: u32 = 16;
/// What an object counts against the limit besides its bytes.
const OVERHEAD: u64 = size_of::<Object>() as u64;
/// A freed object keeps a buffer up to this size for the next one in its slot.
const KEPT_BUFFER: usize = 256;

/// What an object is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Stack,
    Heap,
    Variable(Name),
    /// The callee with this number.
    Code(usize),
    /// A variable that is declared, and defined nowhere.
    Missing(Name),
}

#[derive(Debug)]
struct Object {
    key: u32,
    /// The lower half of the first byte's address.
    start: u32,
    live: bool,
    writable: bool,
    /// Empty once freed.
    bytes: Vec<u8>,
    /// Which bytes are poison. Empty until the first is.
    poison: Vec<bool>,
    kind: Kind,
}

impl Object {
    #[inline(always)]
    fn offset(&self, address: u64) -> usize {
        (address as u32).wrapping_sub(self.start) as usize
    }

    #[inline(always)]
    fn address(&self) -> u64 {
        u64::from(self.key) << 32 | u64::from(self.start)
    }

    fn describe(&self) -> String {
        match &self.kind {
            Kind::Stack => "a stack slot".into(),
            Kind::Heap => "a heap block".into(),
            Kind::Variable(name) | Kind::Missing(name) => format!("@{name}"),
            Kind::Code(_) => "a function".into(),
        }
    }

    fn set_poison(&mut self, range: Range<usize>, poison: bool) {
        if poison && self.poison.is_empty() {
            self.poison = vec![false; self.bytes.len()];
        }
        if let Some(marks) = self.poison.get_mut(range) {
            marks.fill(poison);
        }
    }

    fn has_poison(&self, range: Range<usize>) -> bool {
        self.poison.get(range).is_some_and(|marks| marks.contains(&true))
    }
}

#[inline(always)]
fn key_of(address: u64) -> u32 {
    (address >> 32) as u32
}

#[inline(always)]
fn slot_of(address: u64) -> usize {
    (key_of(address) & SLOT_MASK) as usize
}

/// All the memory of a program.
#[derive(Debug)]
pub(crate) struct Memory {
    objects: Vec<Object>,
    free_slots: VecDeque<usize>,
    /// The addresses of the stack's objects, oldest first.
    stack: Vec<u64>,
    used: u64,
    pub(crate) limit: u64,
}

impl Memory {
    pub(crate) fn new(limit: u64) -> Self {
        let mut memory = Self { objects: Vec::new(), free_slots: VecDeque::new(), stack: Vec::new(), used: 0, limit };
        // The first slot stands for null and the addresses above it.
        memory.new_slot();
        memory
    }

    fn new_slot(&mut self) -> Option<usize> {
        let key = u32::try_from(self.objects.len()).ok().filter(|&key| key <= SLOT_MASK)?;
        let (bytes, poison) = (Vec::new(), Vec::new());
        self.objects.push(Object { key, start: ORIGIN, live: false, writable: false, bytes, poison, kind: Kind::Heap });
        Some(key as usize)
    }

    /// Counts `bytes` against the limit.
    pub(crate) fn reserve(&mut self, bytes: u64) -> Result<()> {
        let total = self.used.checked_add(bytes).filter(|&total| total <= self.limit);
        self.used = total.ok_or_else(|| {
            Fault::new(ErrorKind::OutOfMemory, format!("the program needs more than {} bytes of memory", self.limit))
        })?;
        Ok(())
    }

    /// The address of a new object of zero bytes. It is no more aligned than asked, to expose false promises.
    pub(crate) fn allocate(&mut self, size: u64, align: u32, kind: Kind) -> Result<u64> {
        if size > MAX_OBJECT_BYTES || align > ORIGIN / 2 {
            return Err(Fault::new(ErrorKind::OutOfMemory, format!("an object of {size} bytes is too large")));
        }
        self.reserve(size + OVERHEAD)?;
        let reused = if self.free_slots.len() > QUARANTINE { self.free_slots.pop_front() } else { None };
        let slot = reused.or_else(|| self.new_slot());
        let slot = slot.ok_or_else(|| Fault::new(ErrorKind::OutOfMemory, "the program has too many objects"))?;
        let object = &mut self.objects[slot];
        if reused.is_some() {
            object.key = (object.key + (1 << SLOT_BITS)) & KEY_MASK;
        }
        if size as usize <= object.bytes.capacity() {
            object.bytes.resize(size as usize, 0);
        } else {
            object.bytes = vec![0; size as usize];
        }
        (object.start, object.live, object.writable, object.kind) = (ORIGIN + align.max(MIN_ALIGN), true, true, kind);
        Ok(object.address())
    }

    /// A new object that starts with `bytes`.
    pub(crate) fn allocate_with(&mut self, bytes: &[u8], kind: Kind) -> Result<u64> {
        let address = self.allocate(bytes.len() as u64, MIN_ALIGN, kind)?;
        self.write(address, bytes)?;
        Ok(address)
    }

    /// Makes the object at `address` read-only.
    pub(crate) fn protect(&mut self, address: u64) {
        self.objects[slot_of(address)].writable = false;
    }

    fn release(&mut self, slot: usize) {
        let object = &mut self.objects[slot];
        self.used -= object.bytes.len() as u64 + OVERHEAD;
        object.live = false;
        object.bytes.clear();
        if object.bytes.capacity() > KEPT_BUFFER || !object.poison.is_empty() {
            (object.bytes, object.poison) = (Vec::new(), Vec::new());
        }
        self.free_slots.push_back(slot);
    }

    /// The size of the heap block that starts at `address`.
    pub(crate) fn block_size(&self, address: u64) -> Result<u64> {
        match self.object(address).filter(|object| object.kind == Kind::Heap && object.address() == address) {
            Some(object) if object.live => Ok(object.bytes.len() as u64),
            Some(_) => Err(Fault::new(ErrorKind::UseAfterFree, "a heap block is freed twice")),
            None => Err(Fault::new(ErrorKind::InvalidAccess, "the pointer to free is not that of a live heap block")),
        }
    }

    pub(crate) fn free(&mut self, address: u64) -> Result<()> {
        self.block_size(address)?;
        self.release(slot_of(address));
        Ok(())
    }

    /// A new object on the stack.
    pub(crate) fn push(&mut self, size: u64, align: u32) -> Result<u64> {
        let address = self.allocate(size, align, Kind::Stack)?;
        self.stack.push(address);
        Ok(address)
    }

    pub(crate) fn stack_height(&self) -> usize {
        self.stack.len()
    }

    /// Frees the objects on the stack above `height`.
    pub(crate) fn pop_to(&mut self, height: usize) {
        while self.stack.len() > height
            && let Some(address) = self.stack.pop()
        {
            self.release(slot_of(address));
        }
    }

    #[inline(always)]
    fn object(&self, address: u64) -> Option<&Object> {
        self.objects.get(slot_of(address)).filter(|object| object.key == key_of(address))
    }

    /// The number of the callee at `address`.
    pub(crate) fn callee(&self, address: u64) -> Option<usize> {
        let object = self.object(address)?;
        if let Kind::Code(number) = object.kind { (object.address() == address).then_some(number) } else { None }
    }

    /// `base + index * scale`, which stays based on the object of `base` wherever it points.
    #[inline(always)]
    pub(crate) fn displace(&self, base: Cell, index: Cell, scale: i64, inbounds: bool) -> Cell {
        let (offset, overflow) = (index.bits as i64).overflowing_mul(scale);
        let bits = base.bits.wrapping_add(offset as u64);
        let mut tag = base.tag | index.tag;
        if key_of(bits) != key_of(base.bits) {
            tag = tag & Cell::POISON | self.origin_of_stray(base, bits) << 1 | u32::from(inbounds);
        } else if inbounds && (offset != 0 || overflow) {
            let inside = |object: &Object| object.offset(base.bits).max(object.offset(bits)) <= object.bytes.len();
            tag |= u32::from(overflow || self.object(bits).is_some_and(|object| !inside(object) && is_sized(object)));
        }
        Cell { bits, tag }
    }

    /// The key of the object that `base` is based on; zero if that is none, or the one at `address`.
    #[cold]
    fn origin_of_stray(&self, base: Cell, address: u64) -> u32 {
        let own = || self.object(base.bits).filter(|object| object.live).map_or(0, |object| object.key);
        let origin = if base.tag >> 1 != 0 { base.tag >> 1 } else { own() };
        if origin == key_of(address) { 0 } else { origin }
    }

    /// Loads `N` bytes, at most eight. `misaligned` has the address bits that must be clear.
    #[inline(always)]
    pub(crate) fn load<const N: usize>(&self, pointer: Cell, misaligned: u8) -> Result<Cell> {
        if u64::from(pointer.tag) | pointer.bits & u64::from(misaligned) == 0
            && let Some(object) = self.object(pointer.bits)
            && let offset = object.offset(pointer.bits)
            && let Some(found) = object.bytes.get(offset..offset + N)
        {
            let mut bytes = [0; 8];
            bytes[..N].copy_from_slice(found);
            let poison = !object.poison.is_empty() && object.has_poison(offset..offset + N);
            return Ok(Cell { bits: u64::from_le_bytes(bytes), tag: poison.into() });
        }
        Err(self.explain(pointer, N as u64, u32::from(misaligned) + 1, false))
    }

    /// Stores `N` bytes, at most eight.
    #[inline(always)]
    pub(crate) fn store<const N: usize>(&mut self, pointer: Cell, misaligned: u8, value: Cell) -> Result<()> {
        if u64::from(pointer.tag) | pointer.bits & u64::from(misaligned) == 0
            && let Some(object) = self.objects.get_mut(slot_of(pointer.bits))
            && object.key == key_of(pointer.bits)
            && object.writable
            && let offset = object.offset(pointer.bits)
            && let Some(bytes) = object.bytes.get_mut(offset..offset + N)
        {
            bytes.copy_from_slice(&value.bits.to_le_bytes()[..N]);
            if value.is_poison() || !object.poison.is_empty() {
                object.set_poison(offset..offset + N, value.is_poison());
            }
            return Ok(());
        }
        Err(self.explain(pointer, N as u64, u32::from(misaligned) + 1, true))
    }

    /// The slot and the bytes that an access touches, if it is allowed.
    fn locate(&self, pointer: Cell, size: u64, align: u32, write: bool) -> Result<(usize, Range<usize>)> {
        if pointer.tag == 0
            && pointer.bits.is_multiple_of(align.into())
            && let Some(object) = self.object(pointer.bits)
            && let offset = object.offset(pointer.bits)
            && size.saturating_add(offset as u64) <= object.bytes.len() as u64
            && (object.writable || !write)
        {
            return Ok((slot_of(pointer.bits), offset..offset + size as usize));
        }
        if size == 0 { Ok((0, 0..0)) } else { Err(self.explain(pointer, size, align, write)) }
    }

    /// The bytes at `pointer`, and which of them are poison; that list is empty if none can be.
    pub(crate) fn view(&self, pointer: Cell, size: u64, align: u32) -> Result<(&[u8], &[bool])> {
        let (slot, range) = self.locate(pointer, size, align, false)?;
        let object = &self.objects[slot];
        Ok((&object.bytes[range.clone()], object.poison.get(range).unwrap_or_default()))
    }

    /// The bytes at `pointer`, to overwrite. They become poison, or stop being so.
    pub(crate) fn overwrite(&mut self, pointer: Cell, size: u64, align: u32, poison: bool) -> Result<&mut [u8]> {
        let (slot, range) = self.locate(pointer, size, align, true)?;
        self.objects[slot].set_poison(range.clone(), poison);
        Ok(&mut self.objects[slot].bytes[range])
    }

    /// Copies bytes with their poison. The ranges may overlap.
    pub(crate) fn copy(&mut self, to: Cell, from: Cell, size: u64) -> Result<()> {
        let (source, read) = self.locate(from, size, 1, false)?;
        let (target, written) = self.locate(to, size, 1, true)?;
        let poison = self.objects[source].poison.get(read.clone()).unwrap_or_default().to_vec();
        match self.objects.get_disjoint_mut([source, target]) {
            Ok([source, target]) => target.bytes[written.clone()].copy_from_slice(&source.bytes[read]),
            Err(_) => self.objects[source].bytes.copy_within(read, written.start),
        }
        self.objects[target].set_poison(written.clone(), poison.contains(&true));
        if poison.contains(&true) {
            self.objects[target].poison[written].copy_from_slice(&poison);
        }
        Ok(())
    }

    /// Bytes that the library looks at, so that none may be poison.
    pub(crate) fn read(&self, address: u64, size: u64) -> Result<&[u8]> {
        let (bytes, poison) = self.view(Cell::of(address), size, 1)?;
        if poison.contains(&true) { Err(Fault::poison("the library reads")) } else { Ok(bytes) }
    }

    /// The little-endian number in `size` bytes, at most 16.
    pub(crate) fn read_number(&self, address: u64, size: u64) -> Result<u128> {
        Ok(self.read(address, size)?.iter().rfold(0, |bits, &byte| bits << 8 | u128::from(byte)))
    }

    pub(crate) fn write(&mut self, address: u64, bytes: &[u8]) -> Result<()> {
        self.overwrite(Cell::of(address), bytes.len() as u64, 1, false)?.copy_from_slice(bytes);
        Ok(())
    }

    /// Writes the low `size` bytes of `bits`.
    pub(crate) fn write_number(&mut self, address: u64, size: usize, bits: u128) -> Result<()> {
        self.write(address, &bits.to_le_bytes()[..size])
    }

    /// The bytes from `address` to the end of its object; none if it has no object.
    pub(crate) fn rest(&self, address: u64) -> &[u8] {
        self.object(address).and_then(|object| object.bytes.get(object.offset(address)..)).unwrap_or_default()
    }

    /// The bytes before the first that equals `end`, but no more than `limit`.
    pub(crate) fn until(&self, address: u64, end: u8, limit: u64) -> Result<&[u8]> {
        let rest = self.rest(address);
        let rest = &rest[..limit.min(rest.len() as u64) as usize];
        let length = rest.iter().position(|&byte| byte == end).unwrap_or(rest.len());
        Ok(&self.read(address, limit.min(length as u64 + 1))?[..length])
    }

    /// A C string, without its terminator.
    pub(crate) fn string(&self, address: u64) -> Result<&[u8]> {
        self.until(address, 0, u64::MAX)
    }

    /// Says why an access is not allowed.
    #[cold]
    #[inline(never)]
    fn explain(&self, pointer: Cell, size: u64, align: u32, write: bool) -> Fault {
        let access =
            format!("{} of {size} byte{}", if write { "write" } else { "read" }, if size == 1 { "" } else { "s" });
        let fault = |kind, problem: String| Fault::new(kind, problem);
        let key = if pointer.tag >> 1 != 0 { pointer.tag >> 1 } else { key_of(pointer.bits) };
        let slot = (key & SLOT_MASK) as usize;
        let poison = || Fault::poison(&format!("{access} at an address that is"));
        let Some(object) = self.objects.get(slot).filter(|_| slot != 0) else {
            return match pointer.bits {
                _ if pointer.is_poison() => poison(),
                0..4096 => fault(ErrorKind::OutOfBounds, format!("{access} through a null pointer")),
                address => fault(ErrorKind::OutOfBounds, format!("{access} at {address:#x}, which is in no object")),
            };
        };
        let (name, length) = (object.describe(), object.bytes.len() as u64);
        let offset = pointer.bits.wrapping_sub(object.address());
        if object.key != key {
            fault(ErrorKind::UseAfterFree, format!("use after free: {access} in an object that no longer exists"))
        } else if !object.live {
            let end = if object.kind == Kind::Stack { "whose lifetime has ended" } else { "that was freed" };
            fault(ErrorKind::UseAfterFree, format!("use after free: {access} in {name} {end}"))
        } else if matches!(object.kind, Kind::Missing(_)) {
            fault(ErrorKind::Unsupported, format!("{name} is not defined, and the interpreter's library lacks it"))
        } else if offset.saturating_add(size) > length {
            let offset = offset as i64;
            fault(
                ErrorKind::OutOfBounds,
                format!("out-of-bounds {access} at offset {offset} of {name} of {length} bytes"),
            )
        } else if pointer.is_poison() {
            poison()
        } else if write && !object.writable {
            fault(ErrorKind::InvalidAccess, format!("{access} in {name}, which is constant"))
        } else {
            fault(ErrorKind::InvalidAccess, format!("{access} at offset {offset} of {name} is not aligned to {align}"))
        }
    }
}

/// Whether the bounds of `object` are known, so that `inbounds` can be checked. The access finds the other faults.
#[cold]
fn is_sized(object: &Object) -> bool {
    object.live && !matches!(object.kind, Kind::Missing(_))
}
