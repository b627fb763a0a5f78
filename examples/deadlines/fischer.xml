<?xml version="1.0" encoding="utf-8"?>
<nta>
  <declaration>// Fischer's protocol: write your id, wait longer than any write can take, and enter if the id is still yours.
typedef int[1,4] id_t;
const int write_time = 2, wait_time = 2;
int[0,4] owner;</declaration>
  <template>
    <name>P</name>
    <parameter>const id_t id</parameter>
    <declaration>clock x;</declaration>
    <location id="idle"><name>Idle</name></location>
    <location id="writing"><name>Writing</name><label kind="invariant">x &lt;= write_time</label></location>
    <location id="waiting"><name>Waiting</name></location>
    <location id="inside"><name>Inside</name></location>
    <init ref="idle"/>
    <transition>
      <source ref="idle"/><target ref="writing"/>
      <label kind="guard">owner == 0</label><label kind="assignment">x = 0</label>
    </transition>
    <transition>
      <source ref="writing"/><target ref="waiting"/>
      <label kind="assignment">x = 0, owner = id</label>
    </transition>
    <transition>
      <source ref="waiting"/><target ref="writing"/>
      <label kind="guard">owner == 0</label><label kind="assignment">x = 0</label>
    </transition>
    <transition>
      <source ref="waiting"/><target ref="inside"/>
      <label kind="guard">x &gt; wait_time &amp;&amp; owner == id</label>
    </transition>
    <transition>
      <source ref="inside"/><target ref="idle"/>
      <label kind="assignment">owner = 0</label>
    </transition>
  </template>
  <system>system P;</system>
  <queries>
    <query><formula>A[] forall (i : id_t) forall (j : id_t) P(i).Inside and P(j).Inside imply i == j</formula></query>
    <query><formula>A[] not deadlock</formula></query>
    <query><formula>P(1).Writing --> P(1).Waiting</formula></query>
  </queries>
</nta>
