//! Rust: the standard library's pointers, collections, cells and statics. As types_marks.h does,
//! it prints the size of each marked block and the path that should lead to it.
#![allow(dead_code)]

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::*;
use std::hint::black_box;
use std::rc::{self, Rc};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Barrier, LazyLock, Mutex, OnceLock, RwLock};

fn expect(path: &str, type_name: &str) -> usize {
    static SIZE: AtomicUsize = AtomicUsize::new(20024);
    let size = SIZE.fetch_add(16, Ordering::Relaxed);
    println!("{size}\t{path}\t{type_name}");
    size
}

#[derive(Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Tile {
    id: u32,
    pixels: Vec<u8>,
}

fn tile(path: &str) -> Tile {
    Tile { id: 0, pixels: vec![0; expect(path, "[u8]")] }
}

fn text(path: &str) -> String {
    "x".repeat(expect(path, "String text"))
}

trait Shape {
    fn area(&self) -> usize;
}

impl Shape for Tile {
    fn area(&self) -> usize {
        self.pixels.len()
    }
}

enum Message {
    Quit,
    Text(String),
    Move { steps: u64, tile: Box<Tile> },
}

struct Chain {
    next: Option<Box<Chain>>,
    tile: Tile,
}

struct Holder {
    tiles: Vec<Tile>,
}

struct Pointers {
    boxed: Box<Tile>,
    slice: Box<[Tile]>,
    object: Box<dyn Shape>,
    closure: Box<dyn Fn() -> usize>,
    observer: rc::Weak<RefCell<Tile>>,
    counted: Rc<RefCell<Tile>>,
    counted_object: Rc<dyn Shape>,
    shared: Arc<Mutex<Tile>>,
    shared_slice: Arc<[Tile]>,
    leaked: &'static Tile,
}

#[derive(Default)]
struct Collections {
    vec: Vec<Tile>,
    nested: Vec<Vec<Box<Tile>>>,
    text: String,
    deque: VecDeque<Tile>,
    list: LinkedList<Tile>,
    heap: BinaryHeap<Tile>,
    map: HashMap<String, Tile>,
    set: HashSet<Tile>,
    tree: BTreeMap<u32, Tile>,
    tree_set: BTreeSet<String>,
    shrunk: Vec<Tile>,
    emptied: HashMap<u32, Tile>,
}

struct Values {
    some: Option<Tile>,
    result: Result<u32, String>,
    messages: Vec<Message>,
    pair: (u8, Tile),
    array: [Tile; 2],
    cell: Cell<Option<Box<Tile>>>,
    once: OnceCell<Tile>,
    chain: Chain,
}

static LOCKED: Mutex<Vec<Tile>> = Mutex::new(Vec::new());
static SHARED: RwLock<Option<Tile>> = RwLock::new(None);
static ONCE: OnceLock<Collections> = OnceLock::new();
static LAZY: LazyLock<Tile> = LazyLock::new(|| tile("app::LAZY.pixels"));
thread_local! {
    static POINTERS: RefCell<Option<Pointers>> = RefCell::new(None);
    static EAGER: RefCell<Vec<Tile>> = const { RefCell::new(Vec::new()) };
}

#[inline(never)]
fn pointers() -> Pointers {
    let counted = Rc::new(RefCell::new(tile("app::POINTERS.counted.pixels")));
    let captured = tile("app::POINTERS.closure.captured.pixels");
    Pointers {
        boxed: Box::new(tile("app::POINTERS.boxed.pixels")),
        slice: Box::new([Tile::default(), tile("app::POINTERS.slice[i].pixels")]),
        object: Box::new(tile("app::POINTERS.object.pixels")),
        closure: Box::new(move || captured.area()),
        observer: Rc::downgrade(&counted),
        counted,
        counted_object: Rc::new(tile("app::POINTERS.counted_object.pixels")),
        shared: Arc::new(Mutex::new(tile("app::POINTERS.shared.pixels"))),
        shared_slice: Arc::new([Tile::default(), tile("app::POINTERS.shared_slice[i].pixels")]),
        leaked: Box::leak(Box::new(tile("app::POINTERS.leaked.pixels"))),
    }
}

#[inline(never)]
fn collections() -> Collections {
    let mut all = Collections::default();
    all.vec = vec![Tile::default(), tile("app::ONCE.vec[i].pixels")];
    all.nested = vec![vec![], vec![Box::new(tile("app::ONCE.nested[i][i].pixels"))]];
    all.text = text("app::ONCE.text");
    all.deque.push_back(tile("app::ONCE.deque[i].pixels"));
    all.deque.push_front(tile("app::ONCE.deque[i].pixels"));
    all.list.extend([Tile::default(), tile("app::ONCE.list[i].pixels"), Tile::default()]);
    all.heap.push(tile("app::ONCE.heap[i].pixels"));
    for i in 0..500 {
        all.map.insert(i.to_string(), Tile::default());
        let marked = i % 166 == 0;
        all.tree.insert(i, if marked { tile("app::ONCE.tree[key].pixels") } else { Tile::default() });
    }
    all.map.insert(text("app::ONCE.map.keys()[i]"), tile("app::ONCE.map[key].pixels"));
    all.set.insert(tile("app::ONCE.set[i].pixels"));
    all.tree_set.insert(text("app::ONCE.tree_set[i]"));
    all.shrunk.push(Tile { id: 0, pixels: vec![0; expect("?", "")] });
    std::mem::forget(black_box(&mut all.shrunk).pop());
    all.emptied.insert(1, Tile { id: 0, pixels: vec![0; expect("?", "")] });
    std::mem::forget(black_box(&mut all.emptied).remove(&1));
    all
}

#[inline(never)]
fn values() -> Box<Values> {
    let last = Chain { next: None, tile: tile("app::main::values.chain.next.tile.pixels") };
    let moved = Box::new(tile("app::main::values.messages[i].Move.tile.pixels"));
    Box::new(Values {
        some: Some(tile("app::main::values.some.pixels")),
        result: Err(text("app::main::values.result")),
        messages: vec![
            Message::Quit,
            Message::Text(text("app::main::values.messages[i].Text.0")),
            Message::Move { steps: 3, tile: moved },
        ],
        pair: (1, tile("app::main::values.pair.1.pixels")),
        array: [Tile::default(), tile("app::main::values.array[i].pixels")],
        cell: Cell::new(Some(Box::new(tile("app::main::values.cell.pixels")))),
        once: OnceCell::from(tile("app::main::values.once.pixels")),
        chain: Chain { next: Some(Box::new(last)), tile: Tile::default() },
    })
}

#[inline(never)]
fn fill_statics() {
    LOCKED.lock().unwrap().push(tile("app::LOCKED[i].pixels"));
    *SHARED.write().unwrap() = Some(tile("app::SHARED.pixels"));
    black_box((ONCE.get_or_init(collections), &*LAZY));
    POINTERS.set(Some(pointers()));
    EAGER.with_borrow_mut(|tiles| tiles.push(tile("app::EAGER[i].pixels")));
}

#[inline(never)]
fn keep(moved: Tile, started: &Barrier) {
    black_box(&moved);
    started.wait();
    std::thread::sleep(std::time::Duration::from_secs(1000));
    black_box(&moved);
}

fn main() {
    static STARTED: Barrier = Barrier::new(2);
    let sent = tile("app::keep::moved.pixels");
    std::thread::spawn(move || keep(sent, &STARTED));
    STARTED.wait();
    fill_statics();
    let values = values();
    let mut tiles = Vec::new();
    tiles.push(tile("app::main::holder.tiles[i].pixels"));
    let holder = Box::new(Holder { tiles });
    let lent = &holder.tiles[0];
    black_box((&holder, &lent));
    black_box(&values);
    println!("ready");
    std::io::stdin().read_line(&mut String::new()).unwrap();
    black_box((&values, &holder, &lent));
}
