const player = document.querySelector("#now audio");
for (const turn of document.querySelectorAll(".turn")) {
  turn.onclick = () => {
    document.querySelector(".playing")?.classList.remove("playing");
    turn.classList.add("playing");
    document.querySelector("#now output").textContent = turn.title;
    player.src = turn.dataset.sound;
    player.play();
  };
}
document.addEventListener("play", ({ target }) => {
  for (const other of document.querySelectorAll("audio")) if (other !== target) other.pause();
}, true);
