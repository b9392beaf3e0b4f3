#include "state/wakeup.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/wait.h"

/* A write to a full FIFO would wake nobody. The smallest FIFO holds 4,096 bytes. */
#define UNREAD_BYTES_MAX 2048
#define POLL_USEC (20 * USEC_PER_MSEC)
/* A signal handler that runs just before the wait is noticed at most this late. */
#define WAIT_USEC_MAX (500 * USEC_PER_MSEC)

struct Wakeup {
        int fifo_fd, epoll_fd;
        size_t unread_bytes;
};

static Wakeup *wakeup_open(const char *path, int access) {
        Wakeup *w = xnew0(Wakeup, 1);
        struct stat st;

        (void) mkfifo(path, 0600);
        *w = (Wakeup){open(path, access | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC), -EBADF};
        if (w->fifo_fd >= 0 && (fstat(w->fifo_fd, &st) < 0 || !S_ISFIFO(st.st_mode))) {
                closep(&w->fifo_fd);
                w->fifo_fd = -EBADF;
        }
        return w;
}

Wakeup *wakeup_open_waker(const char *path) {
        Wakeup *w = wakeup_open(path, O_RDWR);
        char bytes[UNREAD_BYTES_MAX];

        /* While a listener has the FIFO open, it keeps the bytes of an earlier waker. */
        while (w->fifo_fd >= 0 && read(w->fifo_fd, bytes, sizeof bytes) > 0)
                continue;
        wakeup_signal(w);
        return w;
}

Wakeup *wakeup_open_listener(const char *path) {
        Wakeup *w = wakeup_open(path, O_RDONLY);
        _cleanup_close_ int fd = w->fifo_fd >= 0 ? epoll_create1(EPOLL_CLOEXEC) : -EBADF;

        if (fd >= 0 && epoll_ctl(fd, EPOLL_CTL_ADD, w->fifo_fd, &(struct epoll_event){EPOLLIN | EPOLLET}) >= 0)
                w->epoll_fd = TAKE_FD(fd);
        return w;
}

Wakeup *wakeup_free(Wakeup *w) {
        if (!w)
                return NULL;
        closep(&w->epoll_fd);
        closep(&w->fifo_fd);
        return mfree(w);
}

void wakeup_signal(Wakeup *waker) {
        char bytes[UNREAD_BYTES_MAX - 1];

        if (waker->fifo_fd < 0)
                return;
        if (write(waker->fifo_fd, "", 1) > 0 && ++waker->unread_bytes < UNREAD_BYTES_MAX)
                return;

        /* One byte stays, because epoll drops an event if the FIFO is empty by the time that the listener runs. */
        if (read(waker->fifo_fd, bytes, sizeof bytes) > 0)
                waker->unread_bytes = 1;
}

int wakeup_fd(const Wakeup *listener, uint64_t *until_usec) {
        if (listener->epoll_fd >= 0)
                return listener->epoll_fd;

        *until_usec = MIN(*until_usec, now_usec() + POLL_USEC);
        return -1;
}

int wakeup_wait(Wakeup *listener, uint64_t until_usec) {
        int fd = wakeup_fd(listener, &until_usec);
        uint64_t now = now_usec(), left_usec = MIN(LESS_BY(until_usec, now), WAIT_USEC_MAX);

        if (fd < 0)
                return wait_until(until_usec);

        (void) epoll_wait(fd, &(struct epoll_event){}, 1, (int) ((left_usec + USEC_PER_MSEC - 1) / USEC_PER_MSEC));
        return wait_check();
}
