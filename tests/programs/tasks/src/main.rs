// Tasks that wait at known lines, a channel that is not read, and slices of large buffers.
use bytes::Bytes;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use tokio::sync::{mpsc, Notify};

struct State {
    tokens: Mutex<HashMap<u32, Bytes>>,
    never: Notify,
}

async fn read_body(state: &State) -> usize {
    let body = vec![1u8; 5000];
    state.never.notified().await; // read_body
    body.len()
}

async fn serve(state: Arc<State>, reads: bool) -> usize {
    if reads {
        return read_body(&state).await; // serve calls
    }
    let backlog = vec![2u8; 3000];
    state.never.notified().await; // serve waits
    backlog.len()
}

fn main() {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(async {
        let state = Arc::new(State { tokens: Mutex::default(), never: Notify::new() });
        for id in 0..30 {
            let token = Bytes::from(vec![b'x'; 9000]).slice(100..116);
            state.tokens.lock().unwrap().insert(id, token);
            tokio::spawn(serve(state.clone(), id < 10));
        }
        let (sender, mut receiver) = mpsc::unbounded_channel();
        for _ in 0..50 {
            sender.send(vec![3u8; 7000]).unwrap();
        }
        tokio::spawn(async move {
            receiver.recv().await;
            std::future::pending::<()>().await; // consumer
            drop((sender, receiver));
        });
        for _ in 0..10 {
            tokio::task::yield_now().await;
        }
        tokio::spawn(serve(state, false));
        println!("ready");
        std::io::stdin().read_line(&mut String::new()).unwrap();
    });
}
