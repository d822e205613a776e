/* Labels images of digits with a bundle. Each line of the input is an image of 64 numbers.

   descant compile digits.onnx --backend cpu -o digits.o
   cc examples/classify.c -I. digits.o -lm -lpthread -o classify
   ./classify digits.weights < images.txt
*/
#include <stdio.h>

#include "digits.h"

enum { PIXELS = 64, BATCH = 32, THREADS = 2 };

static int64_t read_images(float *pixels) {
  int64_t count = 0;
  while (count < BATCH * PIXELS && scanf("%f", &pixels[count]) == 1) count++;
  return count / PIXELS;
}

static void print_labels(const digits_tensor *scores) {
  const float *row = scores->data;
  for (int64_t image = 0; image < scores->shape[0]; image++, row += scores->shape[1]) {
    int best = 0;
    for (int label = 1; label < scores->shape[1]; label++)
      if (row[label] > row[best]) best = label;
    printf("%d\n", best);
  }
}

int main(int argc, char **argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: %s WEIGHTS < IMAGES\n", argv[0]);
    return 1;
  }
  digits_model *model = NULL;
  digits_session *session = NULL;
  const char *message;
  int status = digits_load(argv[1], &model, &message);
  if (status == DIGITS_OK) status = digits_start(model, THREADS, &session, &message);

  float pixels[BATCH * PIXELS];
  for (int64_t count; status == DIGITS_OK && (count = read_images(pixels)) > 0;) {
    digits_tensor inputs[DIGITS_INPUTS], outputs[DIGITS_OUTPUTS];
    inputs[DIGITS_INPUT_X] = (digits_tensor){pixels, {count, PIXELS}};
    status = digits_run(session, inputs, outputs, &message);
    if (status == DIGITS_OK) print_labels(&outputs[DIGITS_OUTPUT_Y]);
  }

  if (status != DIGITS_OK) fprintf(stderr, "%s: %s\n", argv[0], message);
  digits_stop(session);
  digits_unload(model);
  return status;
}
