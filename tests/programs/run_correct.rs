//! Loses nothing, and ends with hash tables, counted pointers and a thread still alive.
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{mpsc, Arc, Mutex};

static NAMES: Mutex<Option<HashMap<String, Vec<u8>>>> = Mutex::new(None);
static mut RAW: *const [u64; 8] = std::ptr::null();

fn main() {
    let names = (0..100).map(|n| (format!("name {}", n), vec![0; n])).collect();
    *NAMES.lock().unwrap() = Some(names);
    unsafe { RAW = Arc::into_raw(Arc::new([7; 8])) };
    let (started, wait) = mpsc::channel();
    std::thread::spawn(move || {
        let small: HashSet<u8> = (0..3).collect();
        let tree: BTreeMap<u32, String> = (0..99).map(|n| (n, n.to_string())).collect();
        started.send(()).unwrap();
        std::thread::sleep(std::time::Duration::from_secs(3600));
        println!("{:?} {:?}", small, tree);
    });
    wait.recv().unwrap();
    println!("done");
}
