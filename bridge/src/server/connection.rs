//! Accepts connections, and limits what each may cost.

use std::io::{self, IoSlice, Write};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Sleep, sleep};
use tracing::warn;

use super::App;

/// Also the most that a request's headers may take.
const READ_BUFFER: usize = 64 * 1024;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// How long a connection that has sent nothing yet is given after a stop.
const LAST_CALL: Duration = Duration::from_millis(250);
const BUSY: &[u8] =
    b"HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";

pub async fn accept(app: &Arc<App>, listener: TcpListener, routes: Router, slots: &Arc<Semaphore>) {
    loop {
        let stream = match listener.accept().await {
            Ok((stream, _)) => stream,
            Err(error) => {
                warn!(%error, "cannot accept a connection");
                sleep(ACCEPT_PAUSE).await;
                continue;
            }
        };
        let Ok(slot) = slots.clone().try_acquire_owned() else {
            app.metrics.count_refusal("", "connections");
            let _ = stream.into_std().and_then(|mut stream| stream.write(BUSY));
            continue;
        };
        let _ = stream.set_nodelay(true);
        let connection = Connection { stream, patience: app.limits.idle_timeout, blocked: None, _slot: slot };
        app.spawn(serve(app.clone(), connection, routes.clone()));
    }
}

async fn serve(app: Arc<App>, connection: Connection, routes: Router) {
    let (routes, asked) = (TowerToHyperService::new(routes), AtomicBool::new(false));
    let service = service_fn(|request| {
        asked.store(true, Ordering::Relaxed);
        routes.call(request)
    });
    // Hyper's header timer also runs between requests, where it must outlast a proxy's keep-alive.
    // So it is the idle limit, and the first request gets a shorter one of its own.
    let mut http = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(app.limits.idle_timeout)
            .max_buf_size(READ_BUFFER)
            // Watching for a hang-up while a request is served would take a second buffer.
            .half_close(true)
            .serve_connection(TokioIo::new(connection), service)
            .with_upgrades()
    );
    let silent_for = async |time| {
        sleep(time).await;
        if asked.load(Ordering::Relaxed) {
            std::future::pending().await
        }
    };
    tokio::select! {
        biased;
        _ = &mut http => return,
        () = silent_for(app.limits.header_timeout) => return,
        () = app.shutdown.cancelled() => {}
    }
    // A delivery on a connection that was only just accepted would not be sent again.
    if !asked.load(Ordering::Relaxed) && tokio::time::timeout(LAST_CALL, &mut http).await.is_ok() {
        return;
    }
    if asked.load(Ordering::Relaxed) {
        http.as_mut().graceful_shutdown();
        let _ = http.await;
    }
}

/// A stream that keeps its slot through a WebSocket upgrade, and fails when its peer stops reading.
struct Connection {
    stream: TcpStream,
    patience: Duration,
    blocked: Option<Pin<Box<Sleep>>>,
    _slot: OwnedSemaphorePermit,
}

impl AsyncRead for Connection {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        if let Poll::Ready(written) = Pin::new(&mut self.stream).poll_write_vectored(cx, slices) {
            self.blocked = None;
            return Poll::Ready(written);
        }
        let patience = self.patience;
        ready!(self.blocked.get_or_insert_with(|| Box::pin(sleep(patience))).as_mut().poll(cx));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
