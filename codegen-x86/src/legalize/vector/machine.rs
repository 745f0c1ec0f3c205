//! Builds instructions on vector registers, and moves bytes and scalars into and out of them.

use super::super::fold::{Fold, uniform};
use super::super::parts::Parts;
use super::super::simd::Mnemonic::{self, *};
use super::super::simd::Simd;
use hopt_ir::{Builder, Constant, Opcode, Type, Value, truncate};

pub(super) const XMM: Type = Type::I64.vector(2);
pub(super) const YMM: Type = Type::I64.vector(4);

pub(super) fn register_type(wide: bool) -> Type {
    if wide { YMM } else { XMM }
}

/// One of the choices for lanes of 8, 16, 32 and 64 bits.
pub(super) fn by_width<T: Copy, const N: usize>(bits: u32, choices: [T; N]) -> T {
    choices[bits.ilog2() as usize - 3]
}

pub(super) struct Machine<'b, 'f> {
    pub(super) b: &'b mut Builder<'f>,
    pub(super) v3: bool,
}

impl Machine<'_, '_> {
    pub(super) fn is_wide(&self, register: Value) -> bool {
        self.b.func.ty(register).bytes() == 32
    }

    /// The bytes in each register of a packed vector.
    pub(super) fn register_bytes(&self, layout: Type) -> u64 {
        if self.v3 && layout.bytes() > 16 { 32 } else { 16 }
    }

    pub(super) fn emit(
        &mut self,
        mnemonic: Mnemonic,
        wide: bool,
        immediate: Option<u8>,
        operands: &[Value],
        ty: Type,
    ) -> Value {
        self.b.value(Opcode::Dialect, Simd { mnemonic, wide, immediate }.attr(), operands, ty)
    }

    /// An instruction as wide as its widest operand, like its result.
    pub(super) fn op(&mut self, mnemonic: Mnemonic, operands: &[Value]) -> Value {
        let wide = operands.iter().any(|&operand| self.is_wide(operand));
        self.emit(mnemonic, wide, None, operands, register_type(wide))
    }

    /// [`Self::op`] with an immediate.
    pub(super) fn op_with(&mut self, mnemonic: Mnemonic, operands: &[Value], immediate: u8) -> Value {
        let wide = operands.iter().any(|&operand| self.is_wide(operand));
        self.emit(mnemonic, wide, Some(immediate), operands, register_type(wide))
    }

    /// [`Self::op`] with a constant second operand that repeats every `bits` bits.
    pub(super) fn op_bits(&mut self, mnemonic: Mnemonic, register: Value, bits: u32, pattern: u128) -> Value {
        let constant = self.repeated(register, bits, pattern);
        self.op(mnemonic, &[register, constant])
    }

    /// The operands of the instruction that computes `value`, if it is this one.
    pub(super) fn operands_of(&self, value: Value, mnemonic: Mnemonic) -> Option<&[Value]> {
        let op = self.b.func.def_op(value)?;
        (Simd::of(self.b.func, op)?.mnemonic == mnemonic).then(|| self.b.func.operands(op))
    }

    /// The same register as a `ty`.
    pub(super) fn reinterpret(&mut self, mut register: Value, ty: Type) -> Value {
        if let Some(&[source]) = self.operands_of(register, Reinterpret) {
            register = source;
        }
        if self.b.func.ty(register) == ty {
            return register;
        }
        let lanes = match self.b.func.as_constant(register) {
            Some(Constant::Lanes(lanes)) => lanes.to_vec(),
            Some(&Constant::Bits(bits)) => vec![bits],
            _ => return self.emit(Reinterpret, false, None, &[register], ty),
        };
        if !ty.is_vector() {
            return self.b.func.bits(ty, lanes[0]);
        }
        self.b.func.constant(ty, Constant::Lanes(lanes.into_iter().cycle().take(ty.lanes() as usize).collect()))
    }

    /// A register of 16 or 32 constant bytes.
    pub(super) fn constant(&mut self, bytes: &[u8]) -> Value {
        let lanes = bytes.as_chunks().0.iter().map(|&lane| u64::from_le_bytes(lane).into()).collect();
        self.b.func.constant(register_type(bytes.len() == 32), Constant::Lanes(lanes))
    }

    /// The registers of a constant. Its lanes repeat to fill the last.
    pub(super) fn constants(&mut self, layout: Type, lanes: &[u128]) -> Parts {
        let (size, register) = (layout.element().bytes() as usize, self.register_bytes(layout));
        let bytes = lanes.iter().cycle().flat_map(|lane| lane.to_le_bytes().into_iter().take(size));
        let bytes: Vec<u8> = bytes.take(layout.bytes().next_multiple_of(register) as usize).collect();
        bytes.chunks(register as usize).map(|chunk| self.constant(chunk)).collect()
    }

    /// A constant as wide as `like`, which repeats every `bits` bits.
    pub(super) fn repeated(&mut self, like: Value, bits: u32, pattern: u128) -> Value {
        let lane = truncate(pattern, bits) * (u128::from(u64::MAX) / truncate(!0, bits));
        self.b.func.bits(register_type(self.is_wide(like)), lane)
    }

    pub(super) fn is_all(&self, register: Value, lane: u64) -> bool {
        uniform(self.b.func, register) == Some(lane.into())
    }

    /// What `register` is the complement of.
    pub(super) fn complement_of(&self, register: Value) -> Option<Value> {
        self.operands_of(register, Pxor).filter(|operands| self.is_all(operands[1], !0)).map(|operands| operands[0])
    }

    pub(super) fn not(&mut self, register: Value) -> Value {
        self.complement_of(register).unwrap_or_else(|| self.op_bits(Pxor, register, 8, !0))
    }

    pub(super) fn and(&mut self, left: Value, right: Value) -> Value {
        match (self.complement_of(left), self.complement_of(right)) {
            (Some(left), _) => self.op(Pandn, &[left, right]),
            (_, Some(right)) => self.op(Pandn, &[right, left]),
            _ => self.op(Pand, &[left, right]),
        }
    }

    /// Chooses by a mask with lanes of `bits` bits.
    pub(super) fn blend(&mut self, bits: u32, mask: Value, if_true: Value, if_false: Value) -> Value {
        if let Some(inverse) = self.complement_of(mask) {
            self.blend(bits, inverse, if_false, if_true)
        } else if self.is_all(if_false, 0) {
            self.op(Pand, &[mask, if_true])
        } else if self.is_all(if_true, 0) {
            self.op(Pandn, &[mask, if_false])
        } else if self.is_all(if_true, !0) {
            self.op(Por, &[mask, if_false])
        } else if self.v3 {
            self.op(if bits >= 32 { Vblendvps } else { Vpblendvb }, &[if_false, if_true, mask])
        } else {
            let (chosen, others) = (self.op(Pand, &[if_true, mask]), self.op(Pandn, &[mask, if_false]));
            self.op(Por, &[chosen, others])
        }
    }

    /// The low or high 16 bytes.
    pub(super) fn half(&mut self, register: Value, high: bool) -> Value {
        if let Some(&[low_half, high_half]) = self.operands_of(register, Vinserti128) {
            return if high { high_half } else { self.half(low_half, false) };
        }
        match (high, self.is_wide(register)) {
            (true, true) => self.emit(Vextracti128, true, Some(1), &[register], XMM),
            (false, true) => self.reinterpret(register, XMM),
            _ => register,
        }
    }

    pub(super) fn join_halves(&mut self, low: Value, high: Value) -> Value {
        self.emit(Vinserti128, true, Some(1), &[low, high], YMM)
    }

    /// The 16 bytes of `parts` that hold the byte at `offset`.
    pub(super) fn sixteen_at(&mut self, parts: &[Value], offset: u64) -> Value {
        let size = if self.is_wide(parts[0]) { 32 } else { 16 };
        self.half(parts[(offset / size) as usize], offset % size >= 16)
    }

    /// A narrow register that starts with the bytes of `parts` from `offset` to the next multiple of 16.
    pub(super) fn bytes_from(&mut self, parts: &[Value], offset: u64) -> Value {
        let register = self.sixteen_at(parts, offset);
        match offset % 16 {
            0 => register,
            skipped @ (4 | 8 | 12) => self.op_with(Pshufd, &[register], (0xffe4u16 >> (skipped / 2)) as u8),
            skipped => self.op_with(Psrldq, &[register], skipped as u8),
        }
    }

    /// The registers of `layout`, from narrow ones that each start with the next `size` of its bytes.
    pub(super) fn concatenate(&mut self, mut pieces: Vec<Value>, mut size: u64, layout: Type) -> Parts {
        while size < self.register_bytes(layout).min(layout.bytes()) {
            let pairs = pieces.chunks(2).map(|pair| match (pair, size) {
                (&[low, high], 16) => self.join_halves(low, high),
                (_, 16) => self.reinterpret(pair[0], YMM),
                (&[_, _], _) => self.op(by_width(8 * size as u32, [Punpcklbw, Punpcklwd, Punpckldq, Punpcklqdq]), pair),
                _ => pair[0],
            });
            (pieces, size) = (pairs.collect(), 2 * size);
        }
        pieces.into()
    }

    /// A narrow register whose first lane is `scalar`.
    pub(super) fn register_with(&mut self, scalar: Value) -> Value {
        match self.b.func.ty(scalar) {
            Type::F32 | Type::F64 => scalar,
            Type::I64 | Type::PTR => self.emit(Movq, false, None, &[scalar], XMM),
            _ => {
                let word = self.b.fit(scalar, 32, false);
                self.emit(Movd, false, None, &[word], XMM)
            }
        }
    }

    /// The scalar of type `ty` at a multiple of its size.
    pub(super) fn scalar_at(&mut self, parts: &[Value], offset: u64, ty: Type) -> Value {
        let (bits, lane) = (ty.bits(), offset % 16 / ty.bytes());
        let word = if bits == 64 { ty } else { Type::I32 };
        if ty.is_float() {
            let register = self.bytes_from(parts, offset);
            return self.reinterpret(register, ty);
        }
        let scalar = if lane != 0 && (self.v3 || bits == 16) {
            let register = self.sixteen_at(parts, offset);
            self.emit(by_width(bits, [Pextrb, Pextrw, Pextrd, Pextrq]), false, Some(lane as u8), &[register], word)
        } else if lane != 0 && bits == 8 {
            let pair = self.scalar_at(parts, offset & !1, Type::I16);
            self.b.calc_bits(Opcode::LShr, pair, (offset % 2 * 8).into())
        } else {
            let register = self.bytes_from(parts, offset);
            self.emit(if bits == 64 { MovqOut } else { MovdOut }, false, None, &[register], word)
        };
        if bits < 32 { self.b.fit(scalar, bits, false) } else { scalar }
    }

    /// The first lane of `register`, of `bits` bits, in every lane.
    pub(super) fn broadcast(&mut self, mut register: Value, bits: u32, wide: bool) -> Value {
        if self.v3 {
            let mnemonic = by_width(bits, [Vpbroadcastb, Vpbroadcastw, Vpbroadcastd, Vpbroadcastq]);
            return self.emit(mnemonic, wide, None, &[register], register_type(wide));
        }
        if bits == 8 {
            register = self.op(Punpcklbw, &[register, register]);
        }
        if bits <= 16 {
            register = self.op_with(Pshuflw, &[register], 0);
        }
        self.op_with(Pshufd, &[register], if bits == 64 { 0x44 } else { 0 })
    }

    /// The registers of `layout` with these scalars. A missing lane is arbitrary.
    pub(super) fn build(&mut self, layout: Type, lanes: &[Option<Value>]) -> Parts {
        let element = layout.element();
        let pieces = lanes.chunks(16 / element.bytes() as usize).map(|lanes| self.build_narrow(element, lanes));
        let pieces = pieces.collect();
        self.concatenate(pieces, 16, layout)
    }

    fn build_narrow(&mut self, element: Type, lanes: &[Option<Value>]) -> Value {
        let bits = element.bits();
        let Some(first) = lanes.iter().copied().flatten().next() else { return self.b.func.zero(XMM) };
        let mut register = self.register_with(first);
        let insert = match element {
            _ if lanes[1..].iter().all(Option::is_none) => return register,
            _ if lanes.iter().flatten().all(|&lane| lane == first) => return self.broadcast(register, bits, false),
            Type::I16 => Pinsrw,
            Type::F32 if self.v3 => Insertps,
            _ if self.v3 && !element.is_float() => by_width(bits, [Pinsrb, Pinsrw, Pinsrd, Pinsrq]),
            _ => {
                let pieces = lanes.iter().map(|lane| lane.map_or(register, |lane| self.register_with(lane))).collect();
                return self.concatenate(pieces, element.bytes(), element.vector(lanes.len() as u32))[0];
            }
        };
        for (index, &lane) in (0..).zip(lanes).skip(1) {
            if let Some(scalar) = lane {
                register =
                    self.op_with(insert, &[register, scalar], if insert == Insertps { index << 4 } else { index });
            }
        }
        register
    }
}
