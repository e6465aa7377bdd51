// Serves each connection to "socket" in a thread, and keeps every line that starts with "keep".
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Mutex;

static KEPT: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());

#[inline(never)]
fn remember_request(line: &str) {
    KEPT.lock().unwrap().push(line.repeat(500).into_bytes());
}

fn serve(mut stream: UnixStream) {
    for line in BufReader::new(stream.try_clone().unwrap()).lines() {
        let line = line.unwrap();
        if line.starts_with("keep") {
            remember_request(&line);
        }
        writeln!(stream, "{}", line.to_uppercase()).unwrap();
    }
}

fn main() {
    for stream in UnixListener::bind("socket").unwrap().incoming() {
        std::thread::spawn(move || serve(stream.unwrap()));
    }
}
