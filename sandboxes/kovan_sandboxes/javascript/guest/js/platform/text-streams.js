// TextEncoderStream and TextDecoderStream.
import { TransformStream } from 'web-streams-polyfill';
import { tag } from './define.js';
import { TextDecoder, TextEncoder } from './text-codecs.js';

class CodecStream {
  #stream;

  /** `convert(chunk, atEnd)` gives the text or bytes to pass on. */
  constructor(convert) {
    const pass = (output, controller) => void (output.length && controller.enqueue(output));
    this.#stream = new TransformStream({
      transform: (chunk, controller) => pass(convert(chunk, false), controller),
      flush: (controller) => pass(convert(undefined, true), controller),
    });
  }

  get readable() {
    return this.#stream.readable;
  }
  get writable() {
    return this.#stream.writable;
  }
}

export class TextEncoderStream extends CodecStream {
  constructor() {
    const encoder = new TextEncoder();
    let halfPair = '';
    super((chunk, atEnd) => {
      const text = atEnd ? halfPair : `${halfPair}${chunk}`;
      halfPair = !atEnd && /[\ud800-\udbff]/.test(text.slice(-1)) ? text.slice(-1) : '';
      return encoder.encode(halfPair ? text.slice(0, -1) : text);
    });
  }

  get encoding() {
    return 'utf-8';
  }
}

export class TextDecoderStream extends CodecStream {
  #decoder;

  constructor(label, options) {
    const decoder = new TextDecoder(label, options);
    super((chunk, atEnd) => decoder.decode(chunk, { stream: !atEnd }));
    this.#decoder = decoder;
  }

  get encoding() {
    return this.#decoder.encoding;
  }
  get fatal() {
    return this.#decoder.fatal;
  }
  get ignoreBOM() {
    return this.#decoder.ignoreBOM;
  }
}

tag(TextEncoderStream, 'TextEncoderStream');
tag(TextDecoderStream, 'TextDecoderStream');
