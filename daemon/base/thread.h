#pragma once

#include <pthread.h>
#include <signal.h>

/* Starts a thread with the signals of wait_setup() blocked, so that those signals always wake the main thread. */
static inline int thread_start(void *(*run)(void *userdata), void *userdata, pthread_t *ret) {
        sigset_t blocked, before;
        int r;

        (void) sigemptyset(&blocked);
        (void) sigaddset(&blocked, SIGTERM);
        (void) sigaddset(&blocked, SIGINT);
        (void) sigaddset(&blocked, SIGHUP);

        (void) pthread_sigmask(SIG_BLOCK, &blocked, &before);
        r = pthread_create(ret, NULL, run, userdata);
        (void) pthread_sigmask(SIG_SETMASK, &before, NULL);
        return -r;
}

static inline pthread_mutex_t *mutex_lock(pthread_mutex_t *mutex) {
        (void) pthread_mutex_lock(mutex);
        return mutex;
}

static inline void mutex_unlockp(pthread_mutex_t **mutex) {
        (void) pthread_mutex_unlock(*mutex);
}

/* Holds MUTEX to the end of the block. */
#define LOCKED(mutex) __attribute__((cleanup(mutex_unlockp), unused)) pthread_mutex_t *locked_ = mutex_lock(mutex)
