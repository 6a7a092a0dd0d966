import { EventEmitter, once } from 'node:events';

/** What the people in a chat would see, and the faults that a test has asked for. */
export function transcript() {
  const messages = [];
  const unread = [];
  const arrivals = new EventEmitter().setMaxListeners(0);
  let fault = {};
  let handles = 0;

  function arrived(message) {
    unread.push({ ...message });
    arrivals.emit('message');
    return message;
  }

  return {
    messages,
    acks: [],
    add(fields) {
      const message = { id: String(1000 + messages.length), text: '', buttons: [], edits: [], ...fields };
      message.private = Boolean(message.user);
      messages.push(message);
      return arrived(message);
    },
    find: (id) => messages.find((message) => message.id === String(id) && !message.deleted),
    edit(message, fields) {
      if (fields.text === message.text && message.buttons.length > 0 && fields.buttons.length === 0)
        return Object.assign(message, { removedButtons: message.buttons }, fields);
      return arrived(Object.assign(message, { edits: [...message.edits, message.text] }, fields));
    },

    async next(pattern = '', timeoutMs = 45_000) {
      const matches = ({ text }) => (typeof pattern === 'string' ? text.includes(pattern) : pattern.test(text));
      const signal = AbortSignal.timeout(timeoutMs);
      while (!unread.some(matches)) {
        await once(arrivals, 'message', { signal }).catch(() => {
          throw new Error(
            `No message matched ${pattern}. There were:\n${messages.map(({ text }) => text).join('\n--\n')}`,
          );
        });
      }
      return unread.splice(0, unread.findIndex(matches) + 1).at(-1);
    },

    failPosts(how, { times = Number.POSITIVE_INFINITY, direct = false } = {}) {
      fault = { how, times, direct };
    },
    /** How this post is to fail, if at all. */
    faultFor: (isDirect) => (fault.how && (fault.direct || !isDirect) && fault.times-- > 0 ? fault.how : undefined),

    expireHandles() {
      handles++;
    },
    /** Gives a function that says whether a handle made now has expired. */
    newHandle() {
      const born = handles;
      return () => born !== handles;
    },
  };
}
