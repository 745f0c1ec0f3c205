//! How LLVM writes names, types, constants and attributes.

use crate::{Constant, Flags, FunctionAttrs, Param, ParamAttrs, Passing, Scalar, Type, sign_extend};

pub(super) fn join(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}

pub(super) fn quoted(bytes: &[u8]) -> String {
    let mut text = String::from('"');
    for &byte in bytes {
        match byte {
            b' '..=b'~' if byte != b'"' && byte != b'\\' => text.push(byte.into()),
            _ => text.push_str(&format!("\\{byte:02X}")),
        }
    }
    text + "\""
}

/// `name`, in quotes if it needs them.
pub(super) fn identifier(name: &str) -> String {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.'));
    if is_plain && name.starts_with(|first: char| !first.is_ascii_digit()) {
        name.into()
    } else {
        quoted(name.as_bytes())
    }
}

pub(super) fn global(name: &str) -> String {
    format!("@{}", identifier(name))
}

pub(super) fn address(symbol: &str, offset: i64) -> String {
    if offset == 0 { global(symbol) } else { format!("getelementptr (i8, ptr {}, i64 {offset})", global(symbol)) }
}

pub(super) fn type_name(ty: Type) -> String {
    match ty.scalar() {
        _ if ty.is_vector() => format!("<{} x {}>", ty.lanes(), type_name(ty.element())),
        Scalar::F32 => "float".into(),
        Scalar::F64 => "double".into(),
        Scalar::F80 => "x86_fp80".into(),
        Scalar::Int(_) | Scalar::Ptr => ty.to_string(),
    }
}

/// The type as it appears in the name of an intrinsic.
pub(super) fn overload(ty: Type) -> String {
    match ty {
        _ if ty.is_vector() => format!("v{}{}", ty.lanes(), overload(ty.element())),
        Type::PTR => "p0".into(),
        _ => ty.to_string(),
    }
}

/// The one type that holds any number of values.
pub(super) fn tuple(types: impl ExactSizeIterator<Item = Type>) -> String {
    match (types.len(), join(types.map(type_name))) {
        (0, _) => "void".into(),
        (1, only) => only,
        (_, members) => format!("{{ {members} }}"),
    }
}

pub(super) fn constant(ty: Type, constant: &Constant) -> String {
    match constant {
        Constant::Bits(bits) => scalar(ty, *bits),
        Constant::Lanes(lanes) if lanes.iter().all(|&lane| lane == 0) => "zeroinitializer".into(),
        Constant::Lanes(lanes) => {
            let element = ty.element();
            format!("<{}>", join(lanes.iter().map(|&lane| format!("{} {}", type_name(element), scalar(element, lane)))))
        }
        Constant::Address(symbol, offset) => address(symbol, *offset),
        Constant::Poison => "poison".into(),
    }
}

pub(super) fn scalar(ty: Type, bits: u128) -> String {
    match ty.scalar() {
        Scalar::Int(1) => (bits != 0).to_string(),
        Scalar::Int(width) => sign_extend(bits, width.into()).to_string(),
        Scalar::F32 => format!("0x{:016X}", widen(bits as u32)),
        Scalar::F64 => format!("0x{bits:016X}"),
        Scalar::F80 => format!("0xK{bits:020X}"),
        Scalar::Ptr if bits == 0 => "null".into(),
        Scalar::Ptr => format!("inttoptr (i64 {} to ptr)", bits as i64),
    }
}

/// LLVM writes a `float` as the `double` of the same value. A conversion in hardware would quiet a NaN.
fn widen(bits: u32) -> u64 {
    let value = f32::from_bits(bits);
    if value.is_nan() {
        u64::from(bits >> 31) << 63 | 0x7ff << 52 | u64::from(bits & 0x007f_ffff) << 29
    } else {
        f64::from(value).to_bits()
    }
}

/// Each flag, after a space.
pub(super) fn flag_words(flags: Flags) -> String {
    flags.names().map(|name| format!(" {name}")).collect()
}

fn passing(passing: Passing) -> String {
    match passing {
        Passing::Direct => String::new(),
        Passing::SignExtend => " signext".into(),
        Passing::ZeroExtend => " zeroext".into(),
        Passing::ByValue { size, align } => format!(" byval([{size} x i8]) align {align}"),
        Passing::StructReturn => " sret(i8)".into(),
    }
}

/// The type and attributes of a parameter.
pub(super) fn param(param: &Param) -> String {
    let attrs: String = param.attrs.names().filter(|_| param.ty.is_ptr()).map(|name| format!(" {name}")).collect();
    format!("{}{}{attrs}", type_name(param.ty), passing(param.passing))
}

/// The attributes that come before the type of the results, each followed by a space.
pub(super) fn result_attrs(results: &[Param]) -> &'static str {
    match results {
        [Param { passing: Passing::SignExtend, .. }] => "signext ",
        [Param { passing: Passing::ZeroExtend, .. }] => "zeroext ",
        [Param { ty: Type::PTR, attrs, .. }] if attrs.contains(ParamAttrs::NO_ALIAS) => "noalias ",
        _ => "",
    }
}

pub(super) fn result_type(results: &[Param]) -> String {
    format!("{}{}", result_attrs(results), tuple(results.iter().map(|result| result.ty)))
}

/// Each attribute, after a space.
pub(super) fn function_attrs(attrs: FunctionAttrs) -> String {
    let access = match (attrs.contains(FunctionAttrs::NO_READ), attrs.contains(FunctionAttrs::NO_WRITE)) {
        (true, true) => "none",
        (true, false) => "write",
        (false, true) => "read",
        (false, false) => "readwrite",
    };
    let memory = match access {
        _ if attrs.contains(FunctionAttrs::ARGUMENT_MEMORY) => format!(" memory(argmem: {access})"),
        "readwrite" => String::new(),
        _ => format!(" memory({access})"),
    };
    let mut spelled_otherwise = FunctionAttrs::NO_READ | FunctionAttrs::NO_WRITE | FunctionAttrs::ARGUMENT_MEMORY;
    // LLVM has no such mark.
    spelled_otherwise |= FunctionAttrs::OPTIMIZED;
    if attrs.contains(FunctionAttrs::NO_INLINE) {
        spelled_otherwise |= FunctionAttrs::ALWAYS_INLINE;
    }
    let word = |name| if name == "nobuiltin" { " nobuiltin \"no-builtins\"".into() } else { format!(" {name}") };
    attrs.without(spelled_otherwise).names().map(word).collect::<String>() + &memory
}
