//! The digits of floating-point numbers, exactly, for `%f`, `%e`, `%g` and `%a`.

use hopt_ir::Type;

/// A floating-point number without its sign.
#[derive(Clone, Copy)]
pub(super) enum Magnitude {
    Infinite,
    NotANumber,
    /// `significand * 2^exponent`, where the leading digit of `%a` is followed by `fraction_bits` bits.
    Finite {
        significand: u64,
        exponent: i32,
        fraction_bits: u32,
    },
}

/// Whether the `f64` or `f80` with these bits is negative, and its magnitude.
pub(super) fn classify(bits: u128, ty: Type) -> (bool, Magnitude) {
    let (stored, precision, bias, fraction_bits) =
        if ty == Type::F80 { (64, 63, 16383, 60) } else { (52, 52, 1023, 52) };
    let biased = (bits >> stored) as i32 & (2 * bias + 1);
    let fraction = bits as u64 & ((1 << precision) - 1);
    let magnitude = match (biased == 2 * bias + 1, fraction) {
        (true, 0) => Magnitude::Infinite,
        (true, _) => Magnitude::NotANumber,
        _ => {
            let significand = fraction | u64::from(biased != 0) << precision;
            Magnitude::Finite { significand, exponent: biased.max(1) - bias - precision, fraction_bits }
        }
    };
    (bits >> (ty.bits() - 1) & 1 != 0, magnitude)
}

/// The number `0.digits * 10^point`. The first digit is not zero; zero has none.
pub(super) struct Decimal {
    digits: Vec<u8>,
    point: i64,
}

impl Decimal {
    /// `significand * 2^exponent`.
    pub(super) fn new(significand: u64, exponent: i32) -> Self {
        const LIMB: u64 = 1_000_000_000;
        if significand == 0 {
            return Self { digits: Vec::new(), point: 1 };
        }
        // A power of one half is that power of five, with the point moved.
        let factor: u64 = if exponent < 0 { 5 } else { 2 };
        let mut limbs = vec![significand % LIMB, significand / LIMB % LIMB, significand / LIMB / LIMB];
        let mut remaining = exponent.unsigned_abs();
        while remaining > 0 {
            let (power, mut carry) = (remaining.min(12), 0);
            for limb in &mut limbs {
                let product = *limb * factor.pow(power) + carry;
                (*limb, carry) = (product % LIMB, product / LIMB);
            }
            limbs.extend((carry != 0).then_some(carry));
            remaining -= power;
        }
        let all = limbs.iter().rev().flat_map(|limb| format!("{limb:09}").into_bytes());
        let digits: Vec<u8> = all.skip_while(|&digit| digit == b'0').collect();
        Self { point: digits.len() as i64 + i64::from(exponent.min(0)), digits }
    }

    /// Keeps `count` digits, with ties going to the even one.
    fn round(&mut self, count: i64) {
        let Ok(count) = usize::try_from(count) else { return self.digits.clear() };
        let Some((&first, rest)) = self.digits.get(count..).and_then(<[u8]>::split_first) else { return };
        let is_odd = count > 0 && self.digits[count - 1] % 2 == 1;
        let up = first > b'5' || first == b'5' && (is_odd || rest.iter().any(|&digit| digit != b'0'));
        self.digits.truncate(count);
        if up {
            while self.digits.pop_if(|digit| *digit == b'9').is_some() {}
            match self.digits.last_mut() {
                Some(last) => *last += 1,
                None => (self.digits, self.point) = (vec![b'1'], self.point + 1),
            }
        }
    }

    fn text(&self, positions: std::ops::Range<i64>) -> String {
        let digit = |position| usize::try_from(position).ok().and_then(|index| self.digits.get(index));
        positions.map(|position| digit(position).map_or('0', |&digit| digit.into())).collect()
    }

    /// The text for the conversion `f`, `e` or `g`. `alternate` is the flag `#`.
    pub(super) fn format(mut self, conversion: u8, precision: usize, alternate: bool) -> String {
        let mut precision = precision as i64;
        let mut scientific = conversion == b'e';
        if conversion == b'g' {
            let significant = precision.max(1);
            self.round(significant);
            scientific = !(-4..significant).contains(&(self.point - 1));
            precision = significant - if scientific { 1 } else { self.point };
        }
        self.round(precision + if scientific { 1 } else { self.point });
        let point = if scientific { 1 } else { self.point };
        let whole = if point > 0 { self.text(0..point) } else { "0".into() };
        let fraction = self.text(point..point + precision);
        let fraction = if conversion == b'g' && !alternate { fraction.trim_end_matches('0') } else { &fraction };
        let dot = if fraction.is_empty() && !alternate { "" } else { "." };
        let exponent = if scientific { format!("e{:+03}", self.point - 1) } else { String::new() };
        format!("{whole}{dot}{fraction}{exponent}")
    }
}

/// The text for `%a`, without the `0x`.
pub(super) fn hexadecimal(
    significand: u64,
    exponent: i32,
    fraction_bits: u32,
    precision: Option<usize>,
    alternate: bool,
) -> String {
    let exponent = if significand == 0 { 0 } else { exponent + fraction_bits as i32 };
    let available = fraction_bits as usize / 4;
    let needed = available - (significand.trailing_zeros() as usize / 4).min(available);
    let (precision, mut bits) = (precision.unwrap_or(needed), u128::from(significand));
    let kept = precision.min(available);
    if let dropped @ 1.. = 4 * (available - kept) {
        bits = (bits + (1 << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
    }
    let digits = format!("{bits:0width$x}", width = kept + 1);
    let (whole, fraction) = digits.split_at(digits.len() - kept);
    let (whole, exponent) = if whole == "10" { ("1", exponent + 4) } else { (whole, exponent) };
    let dot = if precision == 0 && !alternate { "" } else { "." };
    format!("{whole}{dot}{fraction}{}p{exponent:+}", "0".repeat(precision - kept))
}
