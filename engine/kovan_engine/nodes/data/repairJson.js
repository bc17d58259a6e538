// Mends JSON as people type it. Text that is past mending comes back empty.
import { jsonrepair } from 'jsonrepair';

export default (texts) =>
  texts.map((text) => {
    try {
      return jsonrepair(text);
    } catch {
      return '';
    }
  });
