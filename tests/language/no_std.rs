//! Iterators, enums, trait objects, formatting and checked arithmetic, with only `core`.
#![no_std]

use core::fmt::{self, Write};
use core::hint::black_box;
use core::sync::atomic::{AtomicU32, Ordering};

unsafe extern "C" {
    safe fn putchar(byte: i32) -> i32;
}

struct Console;

impl Write for Console {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        text.bytes().for_each(|byte| _ = putchar(byte.into()));
        Ok(())
    }
}

macro_rules! show {
    ($($value:expr),* $(,)?) => { $(_ = writeln!(Console, "{} = {:?}", stringify!($value), $value);)* };
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Token {
    Number(i64),
    Operator(char),
    Real(f64),
    End,
}

fn token(word: &str) -> Token {
    match word.chars().next() {
        None => Token::End,
        Some(operator @ ('+' | '*' | '÷')) => Token::Operator(operator),
        Some(_) => word.parse().map(Token::Number).or_else(|_| word.parse().map(Token::Real)).unwrap_or(Token::End),
    }
}

trait Shape {
    fn area(&self) -> f32;
}

impl Shape for f32 {
    fn area(&self) -> f32 {
        self * self
    }
}

impl Shape for (u8, u16) {
    fn area(&self) -> f32 {
        f32::from(self.0) * f32::from(self.1)
    }
}

static DROPPED: AtomicU32 = AtomicU32::new(0);

struct Counted(u32);

impl Drop for Counted {
    fn drop(&mut self) {
        DROPPED.fetch_add(self.0, Ordering::SeqCst);
    }
}

#[inline(never)]
fn weekday(day: u8) -> &'static str {
    match day % 7 {
        0 => "Monday",
        1 => "Tuesday",
        2 => "Wednesday",
        3 => "Thursday",
        4 => "Friday",
        _ => "weekend",
    }
}

#[unsafe(no_mangle)]
extern "C" fn main() -> i32 {
    let mut state = black_box(2026u64);
    let mut numbers: [i32; 200] = core::array::from_fn(|_| {
        state = state.wrapping_mul(6364136223846793005).rotate_left(7) ^ 1;
        (state >> 20) as i32
    });
    show!(numbers.iter().zip(&numbers[1..]).fold(0i32, |sum, (a, b)| sum.wrapping_add(a.wrapping_mul(*b))));
    show!(numbers.iter().map(|&n| (n as u8).saturating_add(100) as u32).sum::<u32>(), numbers.iter().max());
    show!(numbers.chunks_exact(3).filter(|chunk| chunk[0] < chunk[2]).count());
    numbers.sort_unstable_by(|a, b| b.abs_diff(5).cmp(&a.abs_diff(5)));
    numbers.rotate_left(black_box(17));
    show!(&numbers[..6], numbers.iter().rposition(|n| n.count_ones() == 16));

    for word in black_box("12 ÷ -7.25e1 + x").split(' ') {
        show!(token(word), token(word).partial_cmp(&Token::Real(0.0)));
    }
    let shapes: [&dyn Shape; 2] = black_box([&1.5f32, &(3u8, 400u16)]);
    show!(shapes.iter().map(|shape| shape.area()).sum::<f32>(), weekday(state as u8), weekday(black_box(2)));

    let (wide, real) = (u128::from(state) << 60, black_box(-3e10f64));
    show!(wide.checked_mul(17), wide / 1_000_003, (wide as i128).overflowing_pow(2), wide.leading_zeros(), wide.isqrt());
    show!(state.reverse_bits(), state.swap_bytes(), (state as i16).saturating_sub(30000), (state as i64).cmp(&3));
    show!(real as i32, real as u64, -real as u32, (real * 0.0).is_sign_negative(), real.max(f64::NAN), wide as f32);
    drop(black_box([Some(Counted(3)), None, Some(Counted(4))]));
    show!(DROPPED.load(Ordering::Relaxed));
    0
}
