/* Runs a batch through the forecaster alone, and then with a pool of threads that it lends. */
#include "forecaster.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

enum { HELPERS = 1, BATCH = 64, STEPS = 16 };

struct pool {
  pthread_mutex_t mutex;
  pthread_cond_t changed;
  void (*task)(void *data, int64_t i);
  void *data;
  int64_t unclaimed, unfinished, total;
};

/* Called with the mutex held. */
static void take_tasks(struct pool *pool) {
  while (pool->unclaimed > 0) {
    int64_t i = --pool->unclaimed;
    pthread_mutex_unlock(&pool->mutex);
    pool->task(pool->data, i);
    pthread_mutex_lock(&pool->mutex);
    if (--pool->unfinished == 0)
      pthread_cond_broadcast(&pool->changed);
  }
}

static void *help(void *argument) {
  struct pool *pool = argument;
  pthread_mutex_lock(&pool->mutex);
  for (;;) {
    take_tasks(pool);
    pthread_cond_wait(&pool->changed, &pool->mutex);
  }
}

static void run_tasks(void *argument, void (*task)(void *, int64_t), void *data, int64_t count) {
  struct pool *pool = argument;
  pthread_mutex_lock(&pool->mutex);
  pool->task = task;
  pool->data = data;
  pool->unclaimed = pool->unfinished = count;
  pool->total += count;
  pthread_cond_broadcast(&pool->changed);
  take_tasks(pool);
  while (pool->unfinished > 0)
    pthread_cond_wait(&pool->changed, &pool->mutex);
  pthread_mutex_unlock(&pool->mutex);
}

static _Alignas(64) char context[FORECASTER_CONTEXT_BYTES];
static struct pool pool = {.mutex = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
static float past[BATCH * STEPS], alone[BATCH], together[BATCH];

int main(void) {
  for (int i = 0; i < BATCH * STEPS; ++i)
    past[i] = (float)(i % 29) / 29;
  if (forecaster_init(context) != 0 || forecaster_run(context, past, alone) != 0)
    return 1;

  pthread_t helpers[HELPERS];
  for (int i = 0; i < HELPERS; ++i)
    if (pthread_create(&helpers[i], NULL, help, &pool) != 0)
      return 1;
  forecaster_set_parallel_for(context, run_tasks, &pool);
  if (forecaster_run(context, past, together) != 0)
    return 1;
  printf("%d tasks gave %s results\n", (int)pool.total,
         memcmp(alone, together, sizeof alone) == 0 ? "the same" : "other");
}
