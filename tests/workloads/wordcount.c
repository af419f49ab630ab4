// wordcount ROUNDS: a benchmark for docs/guide.md. With -DWEAK_HASH it has a regression.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WORDS = 4096, LETTERS = 12 };

struct entry {
    struct entry *next;
    const char *word;
    long count;
};

static struct entry *buckets[WORDS];
static char words[WORDS][LETTERS + 1];

__attribute__((noinline)) static unsigned hash(const char *word) {
    unsigned sum = 0;
    for (; *word; word++) {
#ifdef WEAK_HASH
        sum += *word;
#else
        sum = sum * 31 + *word;
#endif
    }
    return sum % WORDS;
}

__attribute__((noinline)) static struct entry *find_entry(const char *word) {
    struct entry **link = &buckets[hash(word)];
    while (*link && strcmp((*link)->word, word) != 0) link = &(*link)->next;
    if (!*link) {
        *link = calloc(1, sizeof **link);
        (*link)->word = word;
    }
    return *link;
}

__attribute__((noinline)) static void count_words(void) {
    for (int word = 0; word < WORDS; word++) find_entry(words[word])->count++;
}

int main(int argc, char **argv) {
    for (int word = 0; word < WORDS; word++)
        for (int at = 0; at < LETTERS; at++) words[word][at] = 'a' + rand() % 26;
    printf("Counting %d words\n", WORDS);
    fflush(stdout);
    for (long rounds = argc > 1 ? atol(argv[1]) : 1; rounds > 0; rounds--) count_words();
}
