use super::*;
use Opcode::*;
use proptest::prelude::*;

fn run(opcode: Opcode, flags: Flags, from: Type, to: Type, operands: &[u128]) -> Result<Lane, Undefined> {
    let lanes: Vec<[Lane; 1]> = operands.iter().map(|&bits| [Some(bits)]).collect();
    let lanes: Vec<&[Lane]> = lanes.iter().map(|lane| &lane[..]).collect();
    Ok(Operation::new(opcode, flags, Attr::None, from, to).unwrap().apply(&lanes)?[0])
}

fn vector(opcode: Opcode, attr: Attr, from: Type, to: Type, operands: &[&[Lane]]) -> Vec<Lane> {
    Operation::new(opcode, Flags::NONE, attr, from, to).unwrap().apply(operands).unwrap().to_vec()
}

#[test]
fn every_pair_of_bytes_agrees_with_the_host() {
    for (a, b) in (0..=255u8).flat_map(|a| (0..=255u8).map(move |b| (a, b))) {
        let (x, y) = (a as i8, b as i8);
        let signed = |result: Option<i8>| result.map(|result| result as u8);
        let pair = u16::from_be_bytes([a, b]);
        let cases = [
            (Add, Flags::NSW, signed(x.checked_add(y))),
            (Add, Flags::NUW, a.checked_add(b)),
            (Sub, Flags::NSW, signed(x.checked_sub(y))),
            (Sub, Flags::NUW, a.checked_sub(b)),
            (Mul, Flags::NSW, signed(x.checked_mul(y))),
            (Mul, Flags::NUW, a.checked_mul(b)),
            (Shl, Flags::NSW, (b < 8).then(|| i8::try_from(i32::from(x) << b).ok()).and_then(signed)),
            (AShr, Flags::NONE, signed(x.checked_shr(b.into()))),
            (LShr, Flags::EXACT, a.checked_shr(b.into()).filter(|shifted| shifted << b == a)),
            (UMulHigh, Flags::NONE, Some(((u16::from(a) * u16::from(b)) >> 8) as u8)),
            (SMulHigh, Flags::NONE, Some(((i16::from(x) * i16::from(y)) >> 8) as u8)),
            (SAddSat, Flags::NONE, Some(x.saturating_add(y) as u8)),
            (SSubSat, Flags::NONE, Some(x.saturating_sub(y) as u8)),
            (UAddSat, Flags::NONE, Some(a.saturating_add(b))),
            (Fshl, Flags::NONE, Some((pair << 3 >> 8) as u8)),
            (Fshr, Flags::NONE, Some((pair >> 3) as u8)),
        ];
        for (opcode, flags, expected) in cases {
            let result = run(opcode, flags, Type::I8, Type::I8, &[a.into(), b.into(), 11]);
            assert_eq!(result, Ok(expected.map(u128::from)), "{opcode} {flags:?} {a}, {b}");
        }
        let remainder = run(SRem, Flags::NONE, Type::I8, Type::I8, &[a.into(), b.into()]);
        assert_eq!(remainder.ok(), signed(x.checked_rem(y)).map(|bits| Some(bits.into())));
    }
}

#[test]
fn the_widest_and_narrowest_integers_do_not_overflow_the_host() {
    for ty in [Type::I1, Type::int(127), Type::I128] {
        let ones = crate::truncate(u128::MAX, ty.bits());
        let edges = [0, 1, ones, ones >> 1, ones ^ ones >> 1];
        for &opcode in Opcode::ALL.iter().filter(|opcode| matches!(opcode.shape(), Shape::IntBinary | Shape::IntUnary))
        {
            for (a, b) in edges.iter().flat_map(|&a| edges.map(|b| (a, b))) {
                let operands = &[a, b][..if opcode.shape() == Shape::IntUnary { 1 } else { 2 }];
                let result = run(opcode, opcode.allowed_flags(), ty, ty, operands);
                assert!(result.ok().flatten().is_none_or(|bits| bits <= ones), "{opcode} {ty} {a}, {b}");
            }
        }
    }
    assert_eq!(run(UMulHigh, Flags::NONE, Type::I128, Type::I128, &[u128::MAX, u128::MAX]), Ok(Some(u128::MAX - 1)));
}

#[test]
fn floats_out_of_range_convert_to_poison() {
    let convert = |opcode, value: f64| run(opcode, Flags::NONE, Type::F64, Type::I8, &[value.to_bits().into()]);
    assert_eq!(convert(FpToSi, -128.9), Ok(Some(0x80)));
    assert_eq!(convert(FpToSi, 128.0), Ok(None));
    assert_eq!(convert(FpToSi, f64::NAN), Ok(None));
    assert_eq!(convert(FpToUi, -0.9), Ok(Some(0)));
    assert_eq!(convert(FpToUi, 255.9), Ok(Some(255)));
    assert_eq!(convert(FpToUi, -1.0), Ok(None));
}

#[test]
fn poison_stays_in_its_lanes() {
    let bytes = Type::I8.vector(4);
    let lanes = [Some(1), Some(2), None, Some(4)];
    assert_eq!(vector(Bitcast, Attr::None, bytes, Type::I16.vector(2), &[&lanes]), [Some(0x0201), None]);
    assert_eq!(vector(Select, Attr::None, Type::I1, bytes, &[&[Some(1)], &lanes, &[None; 4]]), lanes);
    assert_eq!(vector(Reduce, Attr::Reduction(Add), bytes, Type::I8, &[&lanes]), [None]);
    let shuffle = Attr::Shuffle([3, 4].into());
    assert_eq!(vector(ShuffleVector, shuffle, bytes, Type::I8.vector(2), &[&lanes, &[None; 4]]), [Some(4), None]);
    let mask = [Some(1), Some(0), Some(1)];
    assert_eq!(vector(Bitcast, Attr::None, Type::I1.vector(3), Type::int(3), &[&mask]), [Some(5)]);
}

#[test]
fn the_extended_root_of_two_is_the_x87s() {
    let root = run(Sqrt, Flags::NONE, Type::F80, Type::F80, &[0x4000_8000_0000_0000_0000]);
    assert_eq!(root, Ok(Some(0x3fff_b504_f333_f9de_6484)));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn doubles_agree_with_the_host(a: f64, b: f64) {
        let cases = [(Sqrt, a.sqrt()), (FRem, a % b), (Rint, a.round_ties_even()), (Fma, a.mul_add(b, a))];
        for (opcode, expected) in cases {
            let operands = [a, b, a].map(|value| value.to_bits().into());
            let bits = run(opcode, Flags::NONE, Type::F64, Type::F64, &operands).unwrap().unwrap() as u64;
            prop_assert!(bits == expected.to_bits() || (expected.is_nan() && f64::from_bits(bits).is_nan()), "{opcode}");
        }
    }
}
