/* Listens for a wake word. The network keeps the audio that it has heard in its context. */
#include "board.h"
#include "wake.h"

static _Alignas(64) char context[WAKE_CONTEXT_BYTES];

int main(void) {
  int8_t features[WAKE_ELEMENTS_SERVING_DEFAULT_INPUT_AUDIO_0];
  uint8_t score = 0;
  int status = wake_init(context);
  while (status == WAKE_SUCCESS && board_read_features(features, sizeof features)) {
    status = wake_run(context, features, &score);
    board_report(score);
  }
  return status;
}
