//! Copies enums with padding and empty payloads about, and then makes one mistake.
use std::collections::{BTreeMap, HashMap};
use std::hint::black_box;
use std::mem::MaybeUninit;

#[derive(Clone, Debug, PartialEq)]
enum Shape {
    Empty,
    Small(u8),
    Pair(u16, u64),
    Text(String),
}

#[inline(never)]
fn is_five(value: &Option<u32>) -> bool {
    *value == Some(5)
}

#[inline(never)]
fn mistake() {
    let never_set: MaybeUninit<[u64; 8]> = MaybeUninit::uninit();
    if unsafe { black_box(never_set.as_ptr().cast::<u64>()).read_volatile() } == 12345 {
        println!("by chance");
    }
}

fn main() {
    let shapes: Vec<Shape> = (0..400u16)
        .map(|i| match i % 4 {
            0 => Shape::Empty,
            1 => Shape::Small(i as u8),
            2 => Shape::Pair(i, 7),
            _ => Shape::Text(format!("shape {i}")),
        })
        .collect();
    let by_name: HashMap<String, Shape> =
        shapes.iter().map(|shape| (format!("{shape:?}"), shape.clone())).collect();
    let by_place: BTreeMap<usize, Option<u32>> =
        (0..300).map(|i| (i, (i % 3 == 0).then_some(i as u32 % 7))).collect();
    let fives = by_place.values().filter(|value| is_five(black_box(value))).count();
    println!("{} {} {}", by_name.len(), fives, shapes == shapes.clone());
    mistake();
}
