/* MessageTransform's C ABI. Generated from abi.rs in the crate message-transform-api; do not edit.
 *
 * A library exports one symbol, `msgt_library_v1`, of type `MsgtEntry`. `MsgtHost`, `MsgtLibrary` and
 * `MsgtClass` start with their size and only ever grow at the end.
 *
 * Unless an item says otherwise:
 *
 * - A host function may be called only during a hook, on the thread that runs the hook. Anywhere
 *   else it returns `MSGT_INVALID`.
 * - What a library passes is borrowed for that call. What the host returns is the host's, and lives
 *   until the next call of a host function on that thread, to which it may be passed. No buffer
 *   changes owner.
 * - Text is UTF-8 with no terminator. An `out` pointer may not be null.
 * - Handles are checked: a wrong or stale one gives `MSGT_INVALID`. Zero is never a handle.
 * - After a code other than `MSGT_OK` and `MSGT_ABSENT`, `last_error` says why. A hook that returns such a
 *   code unchanged passes the reason on.
 */

#ifndef MESSAGE_TRANSFORM_H
#define MESSAGE_TRANSFORM_H

#include <stddef.h>
#include <stdint.h>

// A step to the member of an object that `key` names.
#define MSGT_STEP_KEY 0

// A step to the element of an array at `index`.
#define MSGT_STEP_INDEX 1

// A step to every element of an array.
#define MSGT_STEP_EACH 2

// For `set`: leave values that exist, null included, as they are.
#define MSGT_SET_ONLY_MISSING 1

// For `select`: an edit follows, so objects on the way drop their overridden duplicate keys.
#define MSGT_SELECT_TO_EDIT 1

// For `derive`: a new message with the envelope of the source and an empty payload.
#define MSGT_DERIVE_EMPTY 0

// For `derive`: a full copy, with an id of its own.
#define MSGT_DERIVE_CLONE 1

// For `derive`: the message itself under a new handle. The old handle goes stale.
#define MSGT_DERIVE_MOVE 2

// Message field: its id within the stream. Read only.
#define MSGT_FIELD_ID 0

// Message field: the payload's bytes. They stay valid until that message is changed or given up.
#define MSGT_FIELD_PAYLOAD 1

// Message field: the type name.
#define MSGT_FIELD_TYPE_NAME 2

// Message field: the order key.
#define MSGT_FIELD_ORDER_KEY 3

// Message field: the routing key that `name` gives in snake case, such as `inbound_interface`.
#define MSGT_FIELD_KEY 4

// Message field: the metadata entry `name`.
#define MSGT_FIELD_METADATA 5

// Message field: the line of the source that it was read from, in decimal.
#define MSGT_FIELD_LINE 6

// Message field: its statuses as a JSON array. Setting takes one status, and appends it.
#define MSGT_FIELD_STATUSES 7

// Message field: the whole envelope as a JSON object. Read only.
#define MSGT_FIELD_ENVELOPE 8

// Message field: the packed form. Setting replaces the payload and all that a class may set.
#define MSGT_FIELD_PACKED 9

// Message field: the sender. Read only.
#define MSGT_FIELD_SENDER 10

// Message field: the file name.
#define MSGT_FIELD_FILE_NAME 11

// Message field: its references, as a JSON object of arrays. Setting adds one value to the reference `name`, and an
// absent value removes all of that name. On Dequeue, the stored message gains the value too.
#define MSGT_FIELD_REFERENCES 12

// Message field, only to set: as `MSGT_FIELD_REFERENCES`, but the stored message gains nothing.
#define MSGT_FIELD_INHERITED_REFERENCE 13

// Context value: the rule's Config. Also in `configure`.
#define MSGT_CONTEXT_CONFIG 0

// Context value: present if the rule binds the port `name`. Also in `configure`.
#define MSGT_CONTEXT_PORT 1

// Context value: `Enqueue` or `Dequeue`. Also in `configure`.
#define MSGT_CONTEXT_STAGE 2

// Context value: the JSON Schema of the registered type `name`. Also in `configure`.
#define MSGT_CONTEXT_TYPE_SCHEMA 3

// Context value: the rule's id, in decimal.
#define MSGT_CONTEXT_RULE 4

// Context value: the attempt, from 1, in decimal.
#define MSGT_CONTEXT_ATTEMPT 5

// Context value: when the stream started, in decimal milliseconds since 1970.
#define MSGT_CONTEXT_NOW 6

// Context value: a key for external writes that is the same on a retry.
#define MSGT_CONTEXT_IDEMPOTENCY_KEY 7

// Context value: the stream's UUID.
#define MSGT_CONTEXT_STREAM_ID 8

// Context value: the stream's name, without prefix and suffix.
#define MSGT_CONTEXT_STREAM_NAME 9

// Context value: the stream's name, with prefix and suffix.
#define MSGT_CONTEXT_STREAM_ORIGINAL_NAME 10

// Context value: where the stream came from.
#define MSGT_CONTEXT_STREAM_PATH 11

// Context value: the prefix of the stream's original name.
#define MSGT_CONTEXT_STREAM_PREFIX 12

// Context value: the suffix of the stream's original name.
#define MSGT_CONTEXT_STREAM_SUFFIX 13

// Context value: what the source says of the stream, as a JSON object of strings.
#define MSGT_CONTEXT_SOURCE_METADATA 14

// Context value: the most bytes that a payload may have, in decimal. Also in `configure`.
#define MSGT_CONTEXT_MAX_PAYLOAD 15

// Context value: how many messages have so far left the stream by the port `error`, or by another port with a status
// of error or worse, in decimal.
#define MSGT_CONTEXT_REJECTED 16

// Context value: the bytes of the resource file `name`, which need not be text. Only in `configure`. If there is no
// such file, the code is `MSGT_RETRY`. When a resource that a class asked for changes, the class is configured again.
#define MSGT_CONTEXT_RESOURCE 17

// Context value: the resource file `name`, or the files in the folder `name`, as a JSON array of `{"name", "sha256"}`.
// It is empty if there are none. Only in `configure`.
#define MSGT_CONTEXT_RESOURCE_FILES 18

// Context value: the id of the batch whose members the stream has. Absent if it is no batch.
#define MSGT_CONTEXT_BATCH 19

// For `place`: where a destination writes the output.
#define MSGT_PLACE_OUTPUT 0

// For `place`: where a source moves a file that succeeded.
#define MSGT_PLACE_DONE 1

// For `place`: where a source moves a file that failed.
#define MSGT_PLACE_ERROR 2

// Log level: progress.
#define MSGT_LOG_INFO 0

// Log level: something is odd.
#define MSGT_LOG_WARNING 1

// Log level: something went wrong.
#define MSGT_LOG_ERROR 2

// Log level: the work cannot go on. Logging it does not by itself fail the stream.
#define MSGT_LOG_FATAL 3

// For `control`: start a transaction.
#define MSGT_CONTROL_BEGIN 0

// For `control`: commit it.
#define MSGT_CONTROL_COMMIT 1

// For `control`: roll it back.
#define MSGT_CONTROL_ROLLBACK 2

// For `control`: roll back what is open, and give the handle up.
#define MSGT_CONTROL_CLOSE 3

// Class flag: a message that the class does not `commit` by `prepare_commit` is retried.
#define MSGT_CLASS_MANUAL_COMMIT 1

// Class flag: it runs a program from its Config, so it belongs in a worker even when linked in.
#define MSGT_CLASS_RUNS_PROGRAM 2

// How a call ended.
typedef uint32_t MsgtCode;

// Borrowed bytes. A null `data` means absent, which differs from empty.
typedef struct {
  // The first byte.
  const uint8_t *data;
  // How many bytes.
  size_t len;
} MsgtBytes;

// A hook of one stream. `instance` is from `configure` and `state` from `stream_start`.
typedef MsgtCode (*MsgtHook)(const void *instance, void *state);

// One class. It is the library's and lives as long as the process. A null hook is not implemented.
//
// An instance is shared between threads. All hooks of one stream run on one thread.
typedef struct {
  // The size of this table in bytes.
  size_t size;
  // The name that rules use.
  MsgtBytes name;
  // A JSON object with `summary`, `options` and `examples`, or absent.
  MsgtBytes description;
  // Any of `MSGT_CLASS_*`.
  uint32_t flags;
  // Makes an instance for one rule, or refuses its Config.
  MsgtCode (*configure)(void **instance);
  // Frees an instance, on any thread. No host function may be called.
  void (*release)(void *instance);
  // Starts a stream. If it fails, no other hook of this class runs for that stream.
  MsgtCode (*stream_start)(const void *instance, void **state);
  // Transforms one message, which then goes on unless it was given up.
  MsgtCode (*transform)(const void *instance, void *state, uint64_t message);
  // After the last message. It may emit.
  MsgtHook stream_end;
  // The last chance to fail the stream before any class commits.
  MsgtHook prepare_commit;
  // Commits external work, before the queue's own write.
  MsgtHook commit;
  // The stream failed before this class committed.
  MsgtHook rollback;
  // After `rollback`, if the failure is worth retrying.
  MsgtHook prepare_retry;
  // Frees the state. Always the last hook of a stream that started.
  MsgtHook stream_free;
} MsgtClass;

// What a library holds. It is the library's and lives as long as the process.
typedef struct {
  // The size of this table in bytes.
  size_t size;
  // The size of `MsgtHost` that the library was built against. A host with less refuses it.
  size_t host_size;
  // Pointers to its classes, none null.
  const MsgtClass *const *classes;
  // How many classes.
  size_t class_count;
} MsgtLibrary;

// One step of a compiled path.
typedef struct {
  // One of `MSGT_STEP_*`.
  uint32_t kind;
  // For `MSGT_STEP_INDEX`, from 0.
  uint32_t index;
  // For `MSGT_STEP_KEY`: the key itself, with no quotes or escapes.
  MsgtBytes key;
} MsgtStep;

// A place in a message's JSON document.
typedef struct {
  // The message.
  uint64_t message;
  // A node from `select` to start at, or 0 for the root.
  uint64_t node;
  // The steps from there. May be null if `count` is 0.
  const MsgtStep *steps;
  // How many steps.
  size_t count;
} MsgtPlace;

// The nodes that `select` found, in document order. A node is a handle that lasts until it is
// removed, or a parent of it or the payload is replaced or removed.
typedef struct {
  // The first handle.
  const uint64_t *data;
  // How many handles.
  size_t len;
} MsgtNodes;

// What the host offers. It lives as long as the process, and no entry is null.
//
// A message handle belongs to the rule that received or derived it. The one passed to `transform`
// lasts for that call; the others last until they are given up or the stream ends.
typedef struct {
  // The size of this table in bytes.
  size_t size;
  // Why the last call on this thread failed. Never absent.
  MsgtBytes (*last_error)(void);
  // Gives the reason for the code that the hook is about to return. `status` is JSON or absent.
  // `delay_ms` is the wait before a retry, or negative for the queue's backoff.
  MsgtCode (*set_error)(MsgtBytes reason, MsgtBytes status, int64_t delay_ms);
  // Writes to the log and the audit trail. `level` is one of `MSGT_LOG_*`.
  // From `configure`, a `MSGT_LOG_WARNING` is a warning about the rule, which lint reports.
  MsgtCode (*log)(uint32_t level, MsgtBytes text);
  // Reads one of `MSGT_CONTEXT_*`. `name` is absent unless the value asks for it.
  MsgtCode (*context)(uint32_t what, MsgtBytes name, MsgtBytes *out);
  // The JSON text of the one value at `place`, which may have no `MSGT_STEP_EACH`.
  MsgtCode (*get)(const MsgtPlace *place, MsgtBytes *out);
  // The first byte of what `get` would give, which tells the kind of value.
  MsgtCode (*peek)(const MsgtPlace *place, uint8_t *out);
  // Every value at `place`. `flags` is 0 or `MSGT_SELECT_TO_EDIT`.
  MsgtCode (*select)(const MsgtPlace *place, uint32_t flags, MsgtNodes *out);
  // Sets every value at `place` to the JSON text, creating parents. `flags` is 0 or `MSGT_SET_ONLY_MISSING`.
  MsgtCode (*set)(const MsgtPlace *place, MsgtBytes json, uint32_t flags);
  // Removes every value at `place`.
  MsgtCode (*remove)(const MsgtPlace *place);
  // Gives every member at `place` a new key, in the same position. Fails if the key is taken.
  MsgtCode (*rename)(const MsgtPlace *place, MsgtBytes key);
  // `place` as people write it, from the root: `lines[2].price`.
  MsgtCode (*describe)(const MsgtPlace *place, MsgtBytes *out);
  // Reads one of `MSGT_FIELD_*`. `name` is absent unless the field asks for it.
  MsgtCode (*get_field)(uint64_t message, uint32_t field, MsgtBytes name, MsgtBytes *out);
  // Writes one of `MSGT_FIELD_*`. An absent `value` clears it.
  MsgtCode (*set_field)(uint64_t message, uint32_t field, MsgtBytes name, MsgtBytes value);
  // Makes a message from `source` in one of the ways `MSGT_DERIVE_*`. With `MSGT_DERIVE_EMPTY`, 0 stands for
  // the message being transformed, or outside `transform` for the one that began the stream.
  MsgtCode (*derive)(uint64_t source, uint32_t how, uint64_t *out);
  // Gives a message up. The one passed to `transform` then goes no further.
  MsgtCode (*discard)(uint64_t message);
  // For a class with `MSGT_CLASS_MANUAL_COMMIT`: marks a message that it received as dealt with.
  MsgtCode (*commit)(uint64_t message);
  // Gives a message up to `port`, or if that is absent to the rest of the chain, which runs before
  // this returns. After a failure there, the stream fails whatever the hook returns.
  MsgtCode (*emit)(uint64_t message, MsgtBytes port);
  // Gives a bad record up to the `error` port. Returns `MSGT_FAILED` if the rule does not bind it.
  MsgtCode (*reject)(uint64_t message, MsgtBytes reason);
  // Names a file. `what` is one of `MSGT_PLACE_*`, and `port` narrows `MSGT_PLACE_OUTPUT` to one port. An
  // absent `name` or `path` stays as it was.
  MsgtCode (*place)(uint32_t what, MsgtBytes port, MsgtBytes name, MsgtBytes path);
  // Checks a message against a JSON Schema, and gives a JSON array of `{"path", "reason"}`. With
  // message 0, also in `configure`, it only checks that the schema is one, and warns of what it ignores.
  MsgtCode (*validate)(uint64_t message, MsgtBytes schema, MsgtBytes *out);
  // Fails unless the registered type has the steps of `place`, whose handles are ignored. Also in `configure`.
  MsgtCode (*check_path)(MsgtBytes type_name, const MsgtPlace *place);
  // The next number, from 1, of a durable counter. A retry of the stream gets the same numbers.
  MsgtCode (*next_number)(MsgtBytes counter, uint64_t *out);
  // Opens a connection to a service, until it is closed or the stream ends. With `shared` 1, gives
  // the stream's own, whose transaction the host begins and ends.
  MsgtCode (*connect)(MsgtBytes service, uint32_t shared, uint64_t *out);
  // Does one of `MSGT_CONTROL_*` to a connection that is not shared.
  MsgtCode (*control)(uint64_t connection, uint32_t what);
  // Calls a function of the service with a JSON object, and gives a JSON array of rows.
  MsgtCode (*call)(uint64_t connection, MsgtBytes function, MsgtBytes parameters, MsgtBytes *out);
  // Marks `key` as seen with this message for `window_ms`, once the stream commits. Gives 1 if the key is new, and
  // 0, marking nothing, if it has been seen. Keys are shared by all rules of the value chain.
  MsgtCode (*mark)(uint64_t message, MsgtBytes key, uint64_t window_ms, uint64_t *out);
  // Expects an answer to this message within `within_ms` of the stream's commit. `key` is a JSON array of strings.
  // If it is overdue or rejected, an alert goes to the rule's port `overdue`.
  MsgtCode (*expect)(uint64_t message, MsgtBytes name, MsgtBytes key, uint64_t within_ms);
  // Says that this message answers the expectations whose keys start with `key`. `accepted` is 0 or 1, and `reason`
  // may be absent. If it answers none, an alert goes to the rule's port `unmatched`.
  MsgtCode (*fulfil)(uint64_t message,
                     MsgtBytes name,
                     MsgtBytes key,
                     uint32_t accepted,
                     MsgtBytes reason);
} MsgtHost;

// The exported `msgt_library_v1`. It may be called more than once, on any thread, always with the
// same `host`, and may call no host function. Null refuses to load.
typedef const MsgtLibrary *(*MsgtEntry)(const MsgtHost *host);

// Success.
#define MSGT_OK 0

// The message is bad, and trying again will not help.
#define MSGT_FAILED 1

// Trying again may help.
#define MSGT_RETRY 2

// From a hook: fail the whole stream for good, even where the rule binds the `error` port.
#define MSGT_ROLLBACK 3

// The library misused the host: a wrong handle, a null pointer. Counts as `MSGT_RETRY`.
#define MSGT_INVALID 4

// From the host: there is no such value. `out` is untouched.
#define MSGT_ABSENT 5

/* The one symbol that a library defines. See MsgtEntry. */
#ifdef __cplusplus
extern "C"
#endif
#ifdef __GNUC__
__attribute__((visibility("default")))
#endif
const MsgtLibrary *msgt_library_v1(const MsgtHost *host);

#endif  /* MESSAGE_TRANSFORM_H */
