//! Reads the bytes of a value as another type, as a store followed by a load would.

use hopt_ir::{Builder, Function, Opcode, Scalar, Type, Value};

/// Whether a value of this type can be taken apart and put together as one integer, at little cost.
pub(super) fn is_splittable(ty: Type) -> bool {
    let whole_bytes = ty.element_bits().is_multiple_of(8);
    whole_bytes && (ty.is_int() || (ty.bits() <= 64 && ty.bits().is_power_of_two() && !is_pointer_vector(ty)))
}

fn is_pointer_vector(ty: Type) -> bool {
    ty.is_vector() && ty.scalar() == Scalar::Ptr
}

/// Whether [`extract`] can read a `to` at `offset` bytes into a `from`.
pub(super) fn can_extract(from: Type, offset: u64, to: Type) -> bool {
    let is_data_vector = |ty: Type| ty.is_vector() && ty.element_bits().is_multiple_of(8) && !is_pointer_vector(ty);
    let castable = (is_splittable(from) && is_splittable(to))
        || (from.bits() == to.bits() && is_data_vector(from) && is_data_vector(to));
    offset + to.bytes() <= from.bytes() && (from == to || castable)
}

/// The `ty` that lies `offset` bytes into `value`.
pub(super) fn extract(builder: &mut Builder<'_>, value: Value, offset: u64, ty: Type) -> Value {
    if builder.func.ty(value).bits() == ty.bits() {
        return convert(builder, value, ty);
    }
    let mut bits = to_int(builder, value);
    if offset != 0 {
        bits = builder.binary_int(Opcode::LShr, bits, offset as i64 * 8);
    }
    let bits = builder.resize(bits, Type::int(ty.bits()), false);
    convert(builder, bits, ty)
}

/// The integer with the bits of `value`.
pub(super) fn to_int(builder: &mut Builder<'_>, value: Value) -> Value {
    convert(builder, value, Type::int(builder.func.ty(value).bits()))
}

/// The bits of `value` as another type of the same size.
pub(super) fn convert(builder: &mut Builder<'_>, value: Value, to: Type) -> Value {
    match builder.func.ty(value) {
        from if from == to => value,
        Type::PTR => {
            let bits = builder.cast(Opcode::PtrToInt, value, Type::I64);
            convert(builder, bits, to)
        }
        _ if to == Type::PTR => {
            let bits = convert(builder, value, Type::I64);
            builder.cast(Opcode::IntToPtr, bits, to)
        }
        _ => builder.cast(Opcode::Bitcast, value, to),
    }
}

/// Whether [`repeat_byte`] can make a value of this type from `byte`.
pub(super) fn can_repeat(func: &Function, byte: Value, ty: Type) -> bool {
    is_splittable(ty) || func.as_bits(byte).is_some_and(|bits| bits == 0 || ty.element_bits().is_multiple_of(8))
}

/// The `ty` whose every byte is `byte`.
pub(super) fn repeat_byte(builder: &mut Builder<'_>, byte: Value, ty: Type) -> Value {
    const ONES: u128 = u128::MAX / 0xff;
    if let Some(bits) = builder.func.as_bits(byte) {
        return builder.func.bits(ty, bits * ONES);
    }
    let wide = builder.resize(byte, Type::int(ty.bits()), false);
    let ones = builder.func.bits(Type::int(ty.bits()), ONES);
    let bits = builder.binary(Opcode::Mul, wide, ones);
    convert(builder, bits, ty)
}
