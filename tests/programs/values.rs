// The strings, enums and containers of Rust, as values.
#![allow(dead_code)]
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, OnceLock};

enum Colour { Red, Green }
enum Message { Quit, Move { x: i32, y: i32 }, Write(String), Pair(u8, char) }

struct Shop {
    name: String,
    literal: &'static str,
    boxed: Box<str>,
    shared: Arc<str>,
    some: Option<u32>,
    none: Option<String>,
    named: Option<String>,
    colour: Colour,
    messages: [Message; 4],
    prices: Vec<u16>,
    stock: HashMap<u32, String>,
    sorted: BTreeMap<u8, bool>,
    locked: Mutex<i64>,
    pair: (u8, f32),
}

static SHOP: OnceLock<Box<Shop>> = OnceLock::new();

fn main() {
    let mut name = String::from("corner shop, and what was cut off");
    name.truncate(11);
    let shop = Shop {
        name,
        literal: "a literal",
        boxed: "in a box".into(),
        shared: "counted".into(),
        some: Some(5),
        none: None,
        named: Some("bob".into()),
        colour: Colour::Green,
        messages: [Message::Quit, Message::Move { x: 1, y: -2 }, Message::Write("hi".into()),
                   Message::Pair(1, 'z')],
        prices: vec![10, 20, 30],
        stock: HashMap::from([(7, "apples".to_string())]),
        sorted: BTreeMap::from([(1, true), (2, false)]),
        locked: Mutex::new(-9),
        pair: (3, 0.5),
    };
    std::hint::black_box(SHOP.get_or_init(|| Box::new(shop)));
    println!("ready");
    std::io::stdin().read_line(&mut String::new()).unwrap();
}
