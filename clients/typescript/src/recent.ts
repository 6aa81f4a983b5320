const MAX_ENTRIES = 50_000;

/** A map that forgets the entries that were written longest ago. */
export class Recent<K, V> extends Map<K, V> {
  override set(key: K, value: V): this {
    this.delete(key);
    if (this.size >= MAX_ENTRIES) this.delete(this.keys().next().value as K);
    return super.set(key, value);
  }
}
