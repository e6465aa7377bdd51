// Hash tables of every size, each of which is held only by a pointer into its middle.
use std::collections::{HashMap, HashSet};

fn main() {
    let mut maps = Vec::new();
    let mut sets = Vec::new();
    for count in [1u64, 3, 4, 7, 8, 15, 30, 100, 1000, 20000] {
        maps.push((0..count).map(|i| (i, i.to_string())).collect::<HashMap<_, _>>());
        sets.push((0..count).map(|i| i as u16).collect::<HashSet<_>>());
    }
    println!("ready");
    std::io::stdin().read_line(&mut String::new()).unwrap();
    std::process::exit((maps.len() - sets.len()) as i32);
}
